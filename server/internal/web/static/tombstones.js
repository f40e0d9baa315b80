// What deleted objects left behind.

import {el} from './dom.js';
import {duration, join, scopeOf} from './format.js';
import {badge, facts, labels, power, problem, section, table, when} from './widgets.js';

const skipped = (t) => (t.status.cleanup ?? []).filter((step) => step.outcome === 'skipped');
const state = (t) => (skipped(t).length ? 'incomplete' : 'done');

function detail(t) {
  const {status} = t;
  return {node: el('div',
    el('header', el('h2', t.name), el('p.status', badge(state(t)), el('span.muted', join(status.of, scopeOf(t))))),
    section('How it was left', facts({
      Removed: when(status.removedAt),
      Took: duration(Date.parse(status.removedAt) - Date.parse(status.requestedAt)),
      Reason: status.reason,
      Power: power(status.power),
      Disks: status.disks,
      BMC: status.bmc,
      Machine: join(status.system?.manufacturer, status.system?.model, status.system?.serial),
      Labels: labels(t),
    })),
    section('Cleanup', table(['Step', 'Outcome', 'Why'], status.cleanup?.map((s) =>
      [s.step, badge(s.outcome, s.outcome === 'notNeeded' ? 'not needed' : s.outcome), [s.reason, ' ', problem(s.error)]]))),
    section('Latest wipe', table(['Disk', 'Serial', 'Result'], status.wipe?.disks?.map((d) =>
      [d.disk.name, d.disk.serial, join(d.result, d.method, d.detail)]))))};
}

export const tombstones = {
  collection: 'tombstones',
  title: 'Tombstones',
  none: 'Nothing has been deleted.',
  states: ['done'], // the rest need attention
  state,
  sick: (t) => skipped(t).length > 0,
  id: (t) => t.uid, // a name can be deleted twice
  order: (a, b) => b.version - a.version,
  searchHint: 'Name, serial, address',
  words: ({status}) => [status.bmc, status.system?.serial, status.reason],
  columns: [
    {title: 'Name', width: 'name', cell: (t) => t.name},
    {title: 'Namespace', width: 'medium', rank: 2, cell: (t) => el('span.muted', scopeOf(t))},
    {title: 'Kind', width: 'small', rank: 2, cell: (t) => t.status.of},
    {title: 'Cleanup', width: 'medium', cell: (t) => badge(state(t))},
    {title: 'Removed', width: 'medium', rank: 1, cell: (t) => when(t.status.removedAt)},
    {title: 'Power', width: 'small', rank: 2, cell: (t) => power(t.status.power)},
    {title: 'Disks', width: 'small', rank: 1, cell: (t) => t.status.disks},
    {title: 'Skipped', width: 'rest', cell: (t) => el('span.bad', skipped(t).map((s) => s.step).join(', '))},
  ],
  detail,
};
