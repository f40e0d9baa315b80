// The form that asks for a token.

import {el} from './dom.js';
import {session} from './session.js';

// hostd itself always has TLS, so a page without it comes through hostctl ui.
const proxied = location.protocol === 'http:';

// takeSecret moves the secret of hostctl ui out of the URL, where it could be shared by mistake.
export function takeSecret() {
  const secret = proxied && location.hash.match(/^#secret=(\w+)$/)?.[1];
  if (!secret) return false;
  session.start(secret);
  history.replaceState(null, '', location.pathname);
  return true;
}

export function signInForm(message, onToken) {
  const input = el('input', {type: 'password', required: true, autocomplete: 'off', maxlength: 1000, pattern: String.raw`\s*[!-~]+\s*`});
  const submit = (event) => {
    event.preventDefault();
    onToken(input.value.trim().replace(/^.*#secret=/, ''));
  };
  return el('form.card.sign-in', {submit},
    el('h2', 'Sign in'),
    message && el('p.warning', {role: 'alert'}, message),
    el('label', proxied ? 'The link that hostctl ui printed' : 'Token', input),
    el('button.primary', 'Sign in'),
    el('p.muted', !proxied && 'An administrator makes one with hostctl token create. ', 'It is kept until this tab is closed.'));
}
