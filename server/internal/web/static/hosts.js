// The fleet.

import {pathOf, request} from './api.js';
import {el} from './dom.js';
import {age, keyOf, scopeOf} from './format.js';
import {summary} from './hardware.js';
import {machinePanel} from './machine.js';
import {link} from './route.js';
import {activity, badge, labels, power} from './widgets.js';

const doing = ({spec, status}) => activity(status) || el('span.muted',
  spec.maintenance ? `maintenance: ${spec.maintenance}` : status.claim ? `held by ${keyOf(status.claim)}` :
    [spec.held && 'held', status.deployment?.image].filter(Boolean).join(', '));

const inProgress = ({status}) => status.step && !status.error;

export const hosts = {
  collection: 'hosts',
  title: 'Hosts',
  none: 'There are no hosts yet. Add one with hostctl host add, or a rack with hostctl apply.',
  states: ['discovered', 'registering', 'inspecting', 'available', 'provisioning', 'provisioned',
    'deprovisioning', 'cleaning', 'quarantined', 'deleting'],
  state: (h) => h.status.state,
  // A machine that is found powered on waits for a person, with no error.
  sick: ({status}) => Boolean(status.error || status.state === 'quarantined' || status.hardware?.health === 'Critical' || status.hardware?.failingDisks ||
    (status.state === 'registering' && status.waiting && status.power === 'on')),
  refresh: (inSight, signal) => Promise.all(inSight.filter(inProgress).map((h) => request(pathOf('hosts', h), {signal}))),
  searchHint: 'Name, serial, MAC, address, error',
  words: ({spec, status}) => [spec.bmc.address, spec.mac, status.hardware?.serial, status.hardware?.model, status.hardware?.macs,
    status.deployment?.addresses, status.error?.code, status.error?.message, status.claim && keyOf(status.claim), status.node?.name, status.node?.uuid],
  // The higher a column's rank, the sooner it gives way in a narrow window.
  columns: [
    {title: 'Name', width: 'name', cell: (h) => h.name},
    {title: 'Namespace', width: 'medium', rank: 2, cell: (h) => el('span.muted', scopeOf(h))},
    {title: 'State', width: 'medium', cell: (h) => badge(h.status.state)},
    {title: 'For', width: 'tiny', rank: 1, cell: (h) => el('span.muted', age(h.status.since))},
    {title: 'Power', width: 'small', rank: 1, cell: (h) => power(h.status.power)},
    {title: 'Activity', width: 'rest', cell: doing},
    {title: 'Disks', width: 'small', rank: 2, cell: (h) => el('span.muted', h.status.disks)},
    {title: 'Hardware', width: 'large', rank: 3, cell: (h) => el('span.muted', summary(h.status.hardware))},
    {title: 'Labels', width: 'large', rank: 2, cell: labels},
  ],
  gone: (key) => el('a', {href: link('tombstones', {q: key.split('/').pop()})}, 'Look for its tombstone'),
  detail: (host, signal) => machinePanel(host, signal, {
    collection: 'hosts',
    hasLog: true,
    deleteLabel: 'Delete',
    facts: ({spec, status}) => ({
      Disks: status.disks,
      Claim: status.claim && el('a', {href: link('claims', {open: keyOf(status.claim)})}, keyOf(status.claim)),
      BMC: spec.bmc.address,
      Maintenance: spec.maintenance,
      Held: spec.held && 'hostd starts nothing by itself, and no pool uses it',
      'Ironic node': status.node && [status.node.name, status.node.uuid].filter(Boolean).join(', '),
      Protected: spec.protected && 'from every write, wipe, power-off and delete',
      Adopted: status.adopted && 'it runs an OS that hostd did not write',
      'In state for': age(status.since),
    }),
  }),
};
