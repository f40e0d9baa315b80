// All that the page shows follows from the URL's fragment, #/VIEW?NAME=VALUE, so that a link can be shared.

export function route() {
  const [, view, query] = location.hash.match(/^#\/(\w+)\??(.*)/) ?? [];
  return {view, params: Object.fromEntries(new URLSearchParams(query))};
}

export function link(view, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return `#/${view}${query && '?'}${query.replaceAll('%2F', '/')}`;
}

// amend changes some parameters. Typing replaces the history's entry, so that Back does not undo letters.
export function amend(changes, method = 'pushState') {
  const {view, params} = route();
  history[method](null, '', link(view, {...params, ...changes}));
  dispatchEvent(new Event('hashchange'));
}
