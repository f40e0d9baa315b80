// Small parts that several views share.

import {el} from './dom.js';
import {bytes, clock, day, relative} from './format.js';

const tones = {
  available: 'good', active: 'good', done: 'good', clean: 'good',
  provisioned: 'used',
  registering: 'busy', inspecting: 'busy', provisioning: 'busy', deprovisioning: 'busy', cleaning: 'busy',
  deleting: 'busy', releasing: 'busy', terminating: 'busy',
  quarantined: 'bad', failed: 'bad', lost: 'bad', skipped: 'bad', incomplete: 'bad',
};
export const toneOf = (state) => tones[state] ?? 'idle';

export const badge = (state, text = state) => el('span.badge', {'data-tone': toneOf(state)}, text);
export const power = (state) => state && el('span.power', {'data-power': state}, state);
export const when = (time) => time && el('time', {datetime: time, title: `${day(time)} ${clock(time)}`}, relative(time));
export const labels = (object) => Object.entries(object.labels ?? {}).map(([k, v]) => el('span.label', `${k}=${v}`));
export const problem = (error) => error && el('span.problem', el('b.bad', error.code), ' ', error.message);
export const section = (title, ...body) => body.some(Boolean) && el('section', el('h3', title), body);

export function progress(p) {
  if (!p) return null;
  if (!p.total) return el('span.muted', ` ${bytes(p.done)}`);
  return el('span.progress', {title: p.seconds ? `${p.done} of ${p.total} seconds` : `${bytes(p.done) || 0} of ${bytes(p.total)}`},
    el('progress', {value: p.done, max: p.total, 'aria-label': 'Progress'}), `${Math.floor((100 * p.done) / p.total)}%`);
}

// activity is one line on what a host or claim is doing, if anything.
export function activity(status) {
  if (status.error) return problem(status.error);
  const booting = status.boot && status.boot !== 'agent-called';
  return (status.waiting || status.step) &&
    el('span', status.waiting ? [el('span.muted', 'waits for '), status.waiting] : status.step,
      booting && el('span.muted', ` · boot reached ${status.boot}`), progress(status.progress));
}

// facts lists the names whose values are not empty.
export function facts(values) {
  const rows = Object.entries(values).filter(([, value]) => (Array.isArray(value) ? value.length : value));
  return rows.length > 0 && el('dl', rows.map(([name, value]) => [el('dt', name), el('dd', value)]));
}

export function table(headings, rows) {
  return rows?.length > 0 && el('table',
    el('thead', el('tr', headings.map((h) => el('th', {scope: 'col'}, h)))),
    el('tbody', rows.map((cells) => el('tr', cells.map((cell) => el('td', cell))))));
}

// meter shows shares of a whole, given as [tone, amount]. The figures must also be there as text.
export const meter = (shares) => el('div.meter', {'aria-hidden': 'true'},
  shares.map(([tone, n]) => n > 0 && el('span', {'data-tone': tone, style: {flexGrow: n}})));
