// The buttons of a panel. An action is {label, says, wipes, danger} for its confirmation, and
// {verb or method, query, body} for its request.

import {pathOf, request} from './api.js';
import {confirm} from './confirm.js';
import {el, paint} from './dom.js';
import {may} from './session.js';
import {problem} from './widgets.js';

export function powerActions(name, {power}) {
  const action = (label, to, says) => ({label, verb: 'power', body: {action: to}, says: `${name} ${says} No disk is wiped.`});
  return [
    power !== 'on' && action('Power on', 'on', 'is switched on.'),
    power !== 'off' && action('Power off', 'off', 'is asked to shut down. If it does not, its power is cut.'),
    power === 'on' && action('Reboot', 'reboot', 'is restarted.'),
  ];
}

export function actionBar(kind, object, signal) {
  const path = pathOf(kind.collection, object);
  const buttons = el('div.buttons'), outcome = el('p.outcome', {role: 'status'});
  const offered = (o) => (may('change', kind.collection) ? kind.actions(o).filter(Boolean) : []);
  let current = object;

  async function run(label) {
    const find = (o) => offered(o).find((a) => a.label === label), action = find(current);
    if (!action || !await confirm(action, object.name, signal)) return;
    try {
      // What was agreed to must still be what happens. The uid holds the request to this very object.
      if (JSON.stringify(find(await request(path))) !== JSON.stringify(action)) {
        paint(outcome, el('span.bad', `${object.name} changed while you were asked, so nothing was done.`));
        return;
      }
      let operation = await request(action.verb ? `${path}/${action.verb}` : path,
        {method: action.method ?? 'POST', query: {...action.query, uid: object.uid}, body: action.body});
      paint(outcome, `${label}: under way.`);
      while (operation.state === 'running') {
        operation = await request(`operations/${encodeURIComponent(operation.id)}`, {query: {wait: '20s'}, signal: following()});
      }
      paint(outcome, `${label}: `, problem(operation.error) || 'done.');
    } catch (error) {
      if (error.name !== 'AbortError') paint(outcome, `${label}: `, problem(error));
    }
  }

  // Only the latest action is followed, since each wait takes one of the browser's few connections.
  let latest;
  function following() {
    latest?.abort();
    latest = new AbortController();
    return AbortSignal.any([signal, latest.signal]);
  }

  return {
    node: el('div.actions', buttons, outcome),
    update(o) {
      current = o;
      paint(buttons, offered(o).map(({label, danger}) =>
        el('button', {type: 'button', class: danger && 'danger', 'data-key': label, click: () => run(label)}, label)));
    },
  };
}
