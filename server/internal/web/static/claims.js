// Claims: all that a tenant's user sees of a host.

import {powerActions} from './actions.js';
import {request} from './api.js';
import {el} from './dom.js';
import {age, scopeOf} from './format.js';
import {diskList, summary} from './hardware.js';
import {machinePanel} from './machine.js';
import {activity, badge, labels, power} from './widgets.js';

function claimActions({name, status}) {
  const bound = status.host && status.state !== 'lost';
  if (status.deletion) return [];
  return [
    ...(bound ? powerActions(name, status) : []),
    status.state === 'pending' && status.waiting?.includes('claim retry') && {
      label: 'Retry', verb: 'retry', says: `${name} waits for a host again. The image is written to the one that it gets.`,
    },
    {
      label: 'Release', method: 'DELETE', danger: true,
      says: bound ? `The claim ${name} is deleted, and ${status.host} is stopped and goes back to its pool.` :
        `The claim ${name} is deleted. It has no host, so nothing is wiped.`,
      wipes: bound && `Every disk of ${status.host} is wiped${diskList(status.hardware)}.`,
    },
  ];
}

// A claim's status follows its host's, with no new version. So the list is read round and round, a page at a time.
let after = '';
async function nextPage(_, signal) {
  const page = await request('claims', {query: {after}, signal});
  after = page.next;
  return page.items;
}

export const claims = {
  collection: 'claims',
  title: 'Claims',
  none: 'There are no claims. Make one with hostctl claim create.',
  states: ['pending', 'provisioning', 'provisioned', 'failed', 'lost', 'releasing'],
  state: (c) => c.status.state,
  sick: (c) => Boolean(c.status.error) || ['failed', 'lost'].includes(c.status.state),
  refresh: nextPage,
  searchHint: 'Name, host, pool, image',
  words: ({spec, status}) => [status.host, spec.pool, spec.image, status.error?.code, status.error?.message],
  columns: [
    {title: 'Name', width: 'name', cell: (c) => c.name},
    {title: 'Namespace', width: 'medium', rank: 2, cell: (c) => el('span.muted', scopeOf(c))},
    {title: 'State', width: 'medium', cell: (c) => badge(c.status.state)},
    {title: 'Age', width: 'tiny', rank: 2, cell: (c) => el('span.muted', age(c.createdAt))},
    {title: 'Host', width: 'medium', rank: 1, cell: (c) => c.status.host},
    {title: 'Power', width: 'small', rank: 1, cell: (c) => power(c.status.power)},
    {title: 'Activity', width: 'rest', cell: (c) => activity(c.status) || el('span.muted', c.spec.image)},
    {title: 'Hardware', width: 'large', rank: 3, cell: (c) => el('span.muted', summary(c.status.hardware))},
    {title: 'Labels', width: 'large', rank: 2, cell: labels},
  ],
  detail: (claim, signal) => machinePanel(claim, signal, {
    collection: 'claims',
    actions: claimActions,
    facts: ({spec, status}) => ({Host: status.host, Pool: spec.pool, Selector: spec.selector, Batch: status.batch}),
  }),
};
