// A live, filtered list of one kind of object, with the open one beside it. hosts.js shows what a kind has.

import {el, paint} from './dom.js';
import {createFilters} from './filters.js';
import {createGrid} from './grid.js';
import {mirror, repeat} from './live.js';
import {amend, route} from './route.js';

const compare = (a, b) => (a < b ? -1 : Number(a > b));

export function listView(kind, signal) {
  let byUID, objects, panel, filtersKey;
  const idOf = kind.id ?? ((o) => o.key);
  const order = kind.order ?? ((a, b) => kind.sick(b) - kind.sick(a) || compare(a.order, b.order));
  const filters = createFilters(kind);
  const grid = createGrid(kind, signal, (item) => {
    amend({open: idOf(item)});
    side.focus();
  });
  const empty = el('p.empty', {role: 'status'}, 'Loading…');
  const side = el('aside.detail', {tabindex: -1, 'aria-label': 'Details', hidden: true});
  const close = () => {
    amend({open: ''});
    grid.node.focus();
  };

  function drawPanel(id, object) {
    const identity = object?.uid ?? id;
    if (panel?.identity !== identity) {
      panel?.end.abort();
      const hadFocus = side.contains(document.activeElement), end = new AbortController();
      const content = object ? kind.detail(object, AbortSignal.any([signal, end.signal])) :
        {node: el('section', el('h2', id), el('p.muted', 'It is not here, or no longer.'), id && kind.gone?.(id))};
      panel = {identity, end, ...content};
      side.replaceChildren(el('button.close', {type: 'button', 'aria-label': 'Close details', click: close}, '×'), panel.node);
      side.hidden = !id;
      if (hadFocus) (id ? side : grid.node).focus();
    }
    panel.update?.(object);
  }

  function draw() {
    if (!objects) return;
    const {open = '', ...params} = route().params;
    if (filtersKey !== (filtersKey = JSON.stringify(params))) grid.rewind();
    const shown = filters.apply(objects.sort(order)), opened = open ? objects.find((o) => idOf(o) === open) : null;
    paint(empty, !shown.length && (objects.length ? 'Nothing matches these filters.' : kind.none));
    drawPanel(open, opened);
    grid.show(shown, opened);
  }

  mirror(kind.collection, signal, (all) => {
    [byUID, objects] = [all, [...all.values()]];
    draw();
  }, (error) => error.code === 'Unavailable' || paint(empty, error.message));

  // Ages and progress change with no new version, so no watch tells of them.
  repeat(signal, 2000, async (running) => {
    const fresh = objects && await kind.refresh?.(grid.inSight(), running);
    for (const {uid, version, status} of fresh ?? []) {
      if (byUID.get(uid)?.version === version) Object.assign(byUID.get(uid), {status, haystack: null});
    }
    if (fresh?.length) draw();
    else grid.draw();
  });
  addEventListener('hashchange', () => route().view === kind.collection && draw(), {signal});
  addEventListener('keydown', (event) => {
    if (document.querySelector('dialog[open]') || event.ctrlKey || event.metaKey || event.altKey) return;
    const typing = event.target.matches('input');
    if (typing && ['ArrowDown', 'Enter'].includes(event.key)) grid.node.focus();
    else if (!typing && event.key === '/') filters.node.querySelector('input').focus();
    else if (!typing && event.key === 'Escape' && route().params.open) close();
    else return;
    event.preventDefault();
  }, {signal});

  return el('div.split', el('div.list', filters.node, grid.node, empty), side);
}
