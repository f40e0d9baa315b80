// Pools and who holds what, and what a tenant is offered.

import {list} from './api.js';
import {el} from './dom.js';
import {count, join, keyOf, plural, scopeOf} from './format.js';
import {link} from './route.js';
import {may, session} from './session.js';
import {badge, meter, table} from './widgets.js';

const mostHolders = 24;

function holdings(pool) {
  const held = Map.groupBy(pool.status.holders ?? [], (h) => h.claim.tenant);
  const grants = new Map(Object.entries(pool.spec.tenants ?? {}));
  const holder = (h) => el('span.label',
    el('a', {href: link('hosts', {open: `${scopeOf(pool)}/${h.host}`})}, h.host), ' as ',
    [undefined, h.claim.tenant].includes(session.caller.tenant) ?
      el('a', {href: link('claims', {open: keyOf(h.claim)})}, h.claim.name) : h.claim.name);
  return [...new Set([...grants.keys(), ...held.keys()])].sort().map((tenant) => {
    const holders = held.get(tenant) ?? [];
    const {quota} = grants.get(tenant) ?? (tenant !== pool.tenant && grants.get('*')) ?? {};
    return [tenant === '*' ? 'any other' : tenant, count(holders.length), quota ?? 'none',
      [holders.slice(0, mostHolders).map(holder), holders.length > mostHolders && `and ${count(holders.length - mostHolders)} more`]];
  });
}

function card(pool) {
  const {spec, status} = pool;
  const shares = [['good', status.free, 'free'], ['used', status.claimed, 'claimed'],
    ['busy', status.unclean, 'not yet wiped'], ['bad', status.quarantined, 'quarantined'], ['bad', status.unhealthy ?? 0, 'unhealthy']];
  shares.push(['idle', status.hosts - shares.reduce((sum, [, n]) => sum + n, 0), 'otherwise not free']);
  return el('section.card',
    el('header', el('h2', pool.name), status.state !== 'active' && badge(status.state),
      el('span.muted', join(scopeOf(pool), spec.selector, `wiped to ${spec.level ?? 'erased'}`)),
      el('a', {href: link('hosts', {namespace: scopeOf(pool), labels: spec.selector})}, plural(status.hosts, 'host'))),
    meter(shares),
    el('p.status', shares.map(([tone, n, text]) => n > 0 && el('span.badge', {'data-tone': tone}, `${count(n)} ${text}`))),
    table(['Tenant', 'Holds', 'Quota', 'Hosts'], holdings(pool)));
}

const offersCard = (tenant, offers) => el('section.card', el('header', el('h2', `Offered to ${tenant}`)),
  table(['Kind', 'Name', 'Free', 'Held', 'Quota'], offers.map((o) =>
    [o.kind, keyOf(o), ...(o.kind === 'Pool' ? [o.free ?? 0, o.held ?? 0, o.quota ?? 'none'] : ['', '', ''])])));

export async function poolsPage(signal) {
  const {tenant} = session.caller;
  const pools = may('read', 'pools') ? (await list('pools', signal)).items : [];
  const offers = tenant ? (await list(`tenants/${encodeURIComponent(tenant)}/offers`, signal)).items : [];
  if (!pools.length && !offers.length) return el('p.empty', 'There are no pools. An operator makes one with hostctl pool create.');
  return [pools.map(card), offers.length > 0 && offersCard(tenant, offers)];
}
