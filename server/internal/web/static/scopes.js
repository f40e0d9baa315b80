// Tenants and namespaces. Those that are being deleted come first, with what they wait for.

import {list, request} from './api.js';
import {el} from './dom.js';
import {count, keyOf} from './format.js';
import {link} from './route.js';
import {may, session} from './session.js';
import {badge, table, when} from './widgets.js';

function remaining(item) {
  const view = {Host: 'hosts', Claim: 'claims'}[item.kind], key = keyOf(item);
  return [item.kind, view && may('read', view) ? el('a', {href: link(view, {open: key})}, key) : key, item.waiting];
}

const terminating = (scope) => el('section.card',
  el('header', el('h2', `${scope.kind} ${keyOf(scope)}`), badge('terminating'),
    el('span.muted', 'asked ', when(scope.status.deletion?.requestedAt), ' · deadline ', when(scope.status.deletion?.deadline))),
  table(['Waits for', 'Name', 'Why'], scope.status.remaining?.map(remaining)));

function row(namespace) {
  const tally = (view) => (namespace.status[view] && may('read', view) ?
    el('a', {href: link(view, {namespace: keyOf(namespace)})}, count(namespace.status[view])) : count(namespace.status[view]));
  return [namespace.tenant, namespace.name, badge(namespace.status.state), tally('hosts'), tally('claims')];
}

export async function scopesPage(signal) {
  const own = session.caller.tenant;
  const tenants = own ? [await request(`tenants/${encodeURIComponent(own)}`, {signal})] : (await list('tenants', signal)).items;
  const namespaces = (await list('namespaces', signal)).items;
  const dying = (scope) => scope.status.state === 'terminating';
  const withTenant = (namespace) => tenants.some((t) => t.name === namespace.tenant && dying(t));
  return [
    [...tenants, ...namespaces.filter((n) => !withTenant(n))].filter(dying).map(terminating),
    el('section.card', el('header', el('h2', 'Namespaces')), table(['Tenant', 'Namespace', 'State', 'Hosts', 'Claims'], namespaces.map(row))),
  ];
}
