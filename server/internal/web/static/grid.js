// A table that has elements only for the rows in sight, and is one stop for the Tab key.

import {el, paint} from './dom.js';

const rowHeight = 32; // as in list.css
const spareRows = 8;

export function createGrid(kind, signal, onOpen) {
  let items = [], shown = [], opened, cursorUID, cursor = 0;
  const cell = (role, column, content) =>
    el('div', {role, 'data-width': column.width, 'data-rank': column.rank}, content);
  const rows = el('div.rows', {role: 'rowgroup'});
  const node = el('div.grid', {role: 'grid', tabindex: 0, 'aria-label': kind.title, scroll: draw, keydown, click},
    el('div.row.head', {role: 'row', 'aria-rowindex': 1}, kind.columns.map((c) => cell('columnheader', c, c.title))), rows);

  function draw() {
    const first = Math.max(0, Math.min(items.length, Math.floor(node.scrollTop / rowHeight)) - spareRows);
    shown = items.slice(first, first + Math.ceil(node.clientHeight / rowHeight) + 2 * spareRows);
    Object.assign(rows.style, {height: `${items.length * rowHeight}px`, paddingTop: `${first * rowHeight}px`});
    paint(rows, shown.map((item, i) => el('div.row', {
      role: 'row', id: `row-${first + i}`, 'aria-rowindex': first + i + 2, 'aria-selected': String(item === opened),
      'data-sick': kind.sick(item), 'data-cursor': first + i === cursor,
    }, kind.columns.map((c) => cell('gridcell', c, c.cell(item))))));
    if (rows.querySelector('[data-cursor]')) node.setAttribute('aria-activedescendant', `row-${cursor}`);
    else node.removeAttribute('aria-activedescendant');
  }

  function moveTo(index) {
    cursor = Math.max(0, Math.min(items.length - 1, index));
    cursorUID = items[cursor]?.uid;
    const top = cursor * rowHeight;
    node.scrollTop = Math.min(top, Math.max(node.scrollTop, top + 2 * rowHeight - node.clientHeight));
    draw();
  }

  function keydown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const page = Math.floor(node.clientHeight / rowHeight) - 1;
    const step = {ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity}[event.key];
    if (step) moveTo(cursor + step);
    else if (event.key === 'Enter' && items[cursor]) open(cursor);
    else return;
    event.preventDefault();
  }

  function click(event) {
    const row = event.target.closest('.rows .row');
    if (row) open(row.ariaRowIndex - 2);
  }

  function open(index) {
    moveTo(index);
    onOpen(items[index]);
  }

  const resizes = new ResizeObserver(draw);
  resizes.observe(node);
  signal.addEventListener('abort', () => resizes.disconnect());

  return {
    node,
    draw,
    inSight: () => shown,
    rewind() {
      [cursor, cursorUID, node.scrollTop] = [0, null, 0];
    },
    show(newItems, newOpened) {
      [items, opened] = [newItems, newOpened];
      // The cursor stays with its object when rows come and go.
      const index = cursorUID ? items.findIndex((item) => item.uid === cursorUID) : -1;
      cursor = index >= 0 ? index : Math.max(0, Math.min(cursor, items.length - 1));
      node.setAttribute('aria-rowcount', items.length + 1);
      draw();
    },
  };
}
