// The question before an action.

import {el} from './dom.js';

// confirm resolves to whether the user agreed. To agree to a wipe they type the name.
export function confirm({label, says, wipes, danger}, name, signal) {
  const go = el('button.primary', {class: (danger || wipes) && 'danger', disabled: Boolean(wipes)}, label);
  const submit = (event) => {
    event.preventDefault();
    dialog.close('yes');
  };
  const dialog = el('dialog', {'aria-labelledby': 'question', 'aria-describedby': 'effect'}, el('form', {submit},
    el('h2', {id: 'question'}, `${label} ${name}?`),
    el('div', {id: 'effect'}, el('p', says), wipes && el('p.warning', wipes, ' This cannot be undone.')),
    wipes && el('label', el('span', 'Type ', el('b', name), ' to confirm'),
      el('input', {autocomplete: 'off', spellcheck: 'false', input: (event) => { go.disabled = event.target.value.trim() !== name; }})),
    el('div.buttons', el('button', {type: 'button', click: () => dialog.close()}, 'Cancel'), go)));
  document.body.append(dialog);
  dialog.showModal();
  signal.addEventListener('abort', () => dialog.close());
  return new Promise((resolve) => dialog.addEventListener('close', () => {
    dialog.remove();
    resolve(dialog.returnValue === 'yes');
  }));
}
