// The token, which lasts as long as the tab, and what its role is offered.

const storageKey = 'hostd-token';

export const session = {
  // caller is the reply of whoami.
  caller: null,
  get token() { return sessionStorage.getItem(storageKey); },
  start(token) { sessionStorage.setItem(storageKey, token); },
  end() {
    sessionStorage.removeItem(storageKey);
    this.caller = null;
  },
};

// These only decide what is shown. The daemon decides what is allowed.
const rights = {
  hosts: {read: ['operator', 'viewer'], change: ['operator']},
  pools: {read: ['operator', 'viewer']},
  claims: {change: ['operator', 'user']},
};

export function may(verb, collection) {
  const role = session.caller?.role;
  return role === 'admin' || (rights[collection]?.[verb]?.includes(role) ?? verb === 'read');
}
