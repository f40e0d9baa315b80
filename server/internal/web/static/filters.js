// The controls above a list, and what they let through.

import {el, paint} from './dom.js';
import {count, scopeOf} from './format.js';
import {amend, route} from './route.js';
import {parseSelector} from './selector.js';
import {meter, toneOf} from './widgets.js';

const attention = 'attention';

export function createFilters(kind) {
  const field = (name, label, placeholder) => el('input', {
    type: 'search', name, placeholder, 'aria-label': label, maxlength: 1000, autocomplete: 'off', spellcheck: 'false',
    input: (event) => amend({[name]: event.target.value}, 'replaceState'),
  });
  const text = field('q', 'Search', `${kind.searchHint}  ( / )`);
  const selector = field('labels', 'Label selector', 'Labels: rack=a, !gpu');
  const scope = el('select', {name: 'namespace', 'aria-label': 'Namespace', change: () => amend({namespace: scope.value})});
  const states = el('div.states');
  const total = el('span.total.muted');

  const chip = (state, label, n, tone) => el('button.chip', {
    type: 'button', 'data-key': state, 'data-tone': tone, 'aria-pressed': String((route().params.state ?? '') === state),
    click: () => amend({state: route().params.state === state ? '' : state}),
  }, el('b', count(n)), ' ', label);

  function drawStates(items, chosen) {
    const all = Object.groupBy(items, kind.state), well = Object.groupBy(items, (o) => !kind.sick(o) && kind.state(o));
    const sick = well.false?.length ?? 0;
    paint(states,
      el('div.chips', {role: 'group', 'aria-label': 'State'},
        chip('', 'all', items.length),
        (sick > 0 || chosen === attention) && chip(attention, sick === 1 ? 'needs attention' : 'need attention', sick, 'bad'),
        kind.states.map((s) => (all[s] || s === chosen) && chip(s, s, all[s]?.length ?? 0, toneOf(s)))),
      meter([['bad', sick], ...kind.states.map((s) => [toneOf(s), well[s]?.length])]));
  }

  // Worked out once for each version of an object.
  const haystack = (o) => (o.haystack ??=
    [o.name, ...Object.entries(o.labels ?? {}).map((l) => l.join('=')), ...kind.words(o)].flat().join('\n').toLowerCase());

  return {
    node: el('div.filters', states, el('div.fields', {role: 'search'}, text, selector, scope, total)),
    // apply shows the route's filters, and returns the objects that pass them.
    apply(objects) {
      const {q = '', labels = '', namespace = '', state} = route().params;
      const matches = parseSelector(labels), words = q.toLowerCase().split(/\s+/).filter(Boolean);
      const scopes = [...new Set(objects.map(scopeOf)).add(namespace)].filter(Boolean).sort();
      paint(scope, el('option', {value: ''}, 'All namespaces'), scopes.map((s) => el('option', {value: s}, s)));
      for (const [input, value] of [[text, q], [selector, labels], [scope, namespace]]) {
        if (input.value !== value) input.value = value;
      }
      selector.ariaInvalid = String(!matches);

      const found = objects.filter((o) =>
        matches?.(o.labels) && (!namespace || scopeOf(o) === namespace) && words.every((w) => haystack(o).includes(w)));
      drawStates(found, state);
      const shown = found.filter((o) => !state || (state === attention ? kind.sick(o) : kind.state(o) === state));
      paint(total, matches ? `${count(shown.length)} of ${count(objects.length)}` :
        el('span.bad', 'Want k=v, k!=v, k, !k or k in (a,b)'));
      return shown;
    },
  };
}
