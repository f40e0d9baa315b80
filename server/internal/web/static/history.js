// A machine's timeline and its agent's log.

import {request} from './api.js';
import {el} from './dom.js';
import {clock, day, duration} from './format.js';
import {badge, problem, section} from './widgets.js';

const mostKept = 1000; // as many as the daemon keeps

// extend returns the entries with those that have come since.
export async function extend(entries, path, signal) {
  const page = await request(path, {query: {after: entries.at(-1)?.seq ?? 0}, signal});
  return page.items.length ? [...entries, ...page.items].slice(-mostKept) : entries;
}

export function timelineSection(events) {
  const longest = Math.max(1, ...events.map((e) => e.millis ?? 0));
  const what = (e) => (e.type === 'state' ? badge(e.state) :
    [e.step && el('b', `${e.step} `), e.message !== e.error?.message && el('span.muted', e.message), ' ', problem(e.error)]);
  const entry = (e) => el('li',
    el('time.muted', {datetime: e.at}, clock(e.at)),
    el('span', what(e)),
    e.millis > 0 && el('span.took', duration(e.millis), el('i', {style: {width: `${(100 * e.millis) / longest}%`}})));
  const days = Map.groupBy(events.toReversed(), (e) => day(e.at));
  return section('Timeline', events.length > 0 &&
    el('div.timeline', {tabindex: 0, role: 'group', 'aria-label': 'Timeline, newest first'},
      [...days].map(([date, list]) => [date !== day(Date.now()) && el('h4', date), el('ol', list.map(entry))])));
}

// The box is laid out from its end, so it follows new lines until the reader scrolls up.
export const logSection = (lines) => section('Agent’s log', lines.length > 0 &&
  el('div.log', {tabindex: 0, role: 'group', 'aria-label': 'Agent’s log'},
    el('div', lines.map((line) => el('div', el('time.muted', {datetime: line.at}, clock(line.at)), el('span', line.text))))));
