// Requests to the REST API.

import {session} from './session.js';

const requestTimeout = 30000;
// The daemon writes to an idle watch every 15 s.
const silenceTimeout = 40000;

// connection reports 'up', 'away', and 'ended' once the token is refused.
export const connection = new EventTarget();
const report = (type) => connection.dispatchEvent(new Event(type));

export class Problem extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

export function pathOf(collection, {tenant, namespace, name}) {
  return ['tenants', tenant, 'namespaces', namespace, collection, name].map(encodeURIComponent).join('/');
}

async function send(path, {method, query, body, signal}) {
  const headers = {Authorization: `Bearer ${session.token}`};
  if (body) headers['Content-Type'] = 'application/json';
  const response = await fetch(`../v1/${path}?${new URLSearchParams(query)}`,
    {method, headers, body: body && JSON.stringify(body), signal, cache: 'no-store', redirect: 'error'});
  if ([502, 503, 504].includes(response.status)) throw new Error(response.statusText);
  report('up');
  if (response.ok) return response;
  const {code, detail} = await response.json();
  if (response.status === 401) report('ended');
  throw new Problem(code, detail);
}

// failure takes whatever is neither a refusal nor the caller's own abort for a daemon that is away.
function failure(error, signal) {
  if (error instanceof Problem || signal?.aborted) return error;
  report('away');
  return new Problem('Unavailable', 'hostd did not answer');
}

export async function request(path, options = {}) {
  const signal = AbortSignal.any([AbortSignal.timeout(requestTimeout), options.signal].filter(Boolean));
  try {
    return await (await send(path, {...options, signal})).json();
  } catch (error) {
    throw failure(error, options.signal);
  }
}

// list returns every page's items, and the version from which a watch misses nothing.
export async function list(path, signal) {
  const all = await request(path, {signal});
  for (let after = all.next; after;) {
    const page = await request(path, {query: {after}, signal});
    all.items.push(...page.items);
    after = page.next;
  }
  return all;
}

// watch calls onChange until the stream ends. EventSource would not send the token.
export async function watch(collection, version, signal, onChange) {
  const silence = new AbortController();
  const arm = () => setTimeout(() => silence.abort(), silenceTimeout);
  let timer = arm();
  try {
    const response = await send(`watch/${collection}`, {query: {version}, signal: AbortSignal.any([signal, silence.signal])});
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = '', chunk; !(chunk = await reader.read()).done;) {
      clearTimeout(timer);
      timer = arm();
      const lines = (rest + chunk.value).split('\n');
      rest = lines.pop();
      for (const line of lines) if (line.startsWith('data:')) onChange(JSON.parse(line.slice(5)));
    }
  } catch (error) {
    throw failure(error, signal);
  } finally {
    clearTimeout(timer);
  }
}
