// Signs in, and shows the view that the URL names.

import {connection, request} from './api.js';
import {claims} from './claims.js';
import {el, paint} from './dom.js';
import {clock, join} from './format.js';
import {hosts} from './hosts.js';
import {listView} from './listview.js';
import {repeat} from './live.js';
import {poolsPage} from './pools.js';
import {link, route} from './route.js';
import {scopesPage} from './scopes.js';
import {may, session} from './session.js';
import {signInForm, takeSecret} from './signin.js';
import {setUpTheme} from './theme.js';
import {tombstones} from './tombstones.js';

const byID = (id) => document.getElementById(id);

// The counts of pools and scopes change with no new version, so their pages are polled.
const polled = (load) => (signal) => {
  const node = el('div.page', {tabindex: -1}, el('p.empty', 'Loading…'));
  repeat(signal, 2000, async (running) => paint(node, await load(running)),
    (error) => error.code === 'Unavailable' || paint(node, el('p.empty', error.message)));
  return node;
};

const views = [
  {name: 'hosts', title: 'Hosts', create: (signal) => listView(hosts, signal)},
  {name: 'claims', title: 'Claims', create: (signal) => listView(claims, signal)},
  {name: 'pools', title: 'Pools', create: polled(poolsPage)},
  {name: 'tenants', title: 'Tenants', create: polled(scopesPage)},
  {name: 'tombstones', title: 'Tombstones', create: (signal) => listView(tombstones, signal)},
];

let shown, lifetime;

// replace ends what is shown, with all its requests, and shows what create makes.
function replace(view, create) {
  lifetime?.abort();
  [shown, lifetime] = [view, new AbortController()];
  byID('view').replaceChildren(create(lifetime.signal));
  document.title = join(view?.title, 'hostd');
  const {caller} = session;
  paint(byID('tabs'), caller && offered().map((v) =>
    el('a', {href: link(v.name), 'data-key': v.name, 'aria-current': v === view && 'page'}, v.title)));
  paint(byID('who'), caller && join(caller.actor, caller.role, caller.tenant));
  byID('sign-out').hidden = !caller;
}

// Every role has a page of pools, if only of those that it is offered.
const offered = () => views.filter((v) => v.name !== 'hosts' || may('read', 'hosts'));

function navigate() {
  if (!session.caller) return;
  const view = offered().find((v) => v.name === route().view) ?? offered()[0];
  if (view.name !== route().view) history.replaceState(null, '', link(view.name));
  if (view !== shown) replace(view, view.create);
}

function signIn() {
  session.caller = null;
  replace(null, (signal) => {
    const node = el('p.empty', 'Connecting…');
    repeat(signal, 1000, async (running) => {
      session.caller = await request('whoami', {signal: running});
      navigate();
    }, (error) => paint(node, error.message));
    return node;
  });
}

function signOut(message) {
  session.end();
  replace(null, () => signInForm(message, (token) => {
    session.start(token);
    signIn();
  }));
  byID('view').querySelector('input').focus();
}

connection.addEventListener('up', () => byID('away').replaceChildren());
connection.addEventListener('away', () => {
  byID('away').textContent ||= `hostd has not answered since ${clock(Date.now())}. What you see may be out of date. Trying again…`;
});
connection.addEventListener('ended', () => session.token &&
  signOut(session.caller ? 'Your token has expired or was revoked.' : 'That token is wrong, or has ended.'));
addEventListener('hashchange', () => (takeSecret() ? signIn() : navigate()));
byID('sign-out').addEventListener('click', () => signOut());

setUpTheme(byID('theme'));
takeSecret();
if (session.token) signIn();
else signOut();
