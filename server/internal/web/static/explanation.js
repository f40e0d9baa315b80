// What a machine is doing or waiting for, in the daemon's words.

import {el} from './dom.js';
import {facts, problem, when} from './widgets.js';

export function explanationSection(why) {
  const told = [why.summary, ...(why.details ?? [])].some((text) => why.error && text.includes(why.error.message));
  return el('section.explanation', {'aria-label': 'Explanation', 'data-severity': why.severity},
    el('p', el('b', why.summary)),
    why.details?.map((text) => el('p', text)),
    why.error && !told && el('p', problem(why.error)),
    why.severity !== 'ok' && facts({
      Since: when(why.since), Step: why.step, 'Boot reached': why.boot, 'Next try': when(why.retryAt), Deadline: when(why.deadline),
    }),
    why.try?.length > 0 && [el('h3', 'What to try'),
      el('ul', why.try.map(({text, command}) => el('li', text, command && el('code', command))))]);
}
