// Numbers, times and names as text.

export const count = (n) => n.toLocaleString('en');
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const join = (...parts) => parts.filter(Boolean).join(' · ');
export const scopeOf = (ref) => [ref.tenant, ref.namespace].filter(Boolean).join('/');
export const keyOf = (ref) => [scopeOf(ref), ref.name].filter(Boolean).join('/');

export function bytes(n) {
  if (!n) return '';
  const power = Math.min(5, Math.floor(Math.log2(n) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'][power]}`;
}

export function duration(millis) {
  if (millis < 1000) return `${millis} ms`;
  if (millis < 59950) return `${(millis / 1000).toFixed(1)} s`;
  const s = Math.round(millis / 1000);
  if (s < 3600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  return `${Math.floor(s / 3600)} h ${Math.floor((s % 3600) / 60)} min`;
}

// age is how far a time is from now, either way, in its largest unit.
export function age(time) {
  const s = Math.abs(Date.now() - Date.parse(time)) / 1000;
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([size]) => s >= size) ?? [1, 's'];
  return `${Math.round(s / size)} ${unit}`;
}

export const relative = (time) => (Date.parse(time) > Date.now() ? `in ${age(time)}` : `${age(time)} ago`);

const clockFormat = new Intl.DateTimeFormat('en-GB', {timeStyle: 'medium'});
const dayFormat = new Intl.DateTimeFormat('en-GB', {dateStyle: 'medium'});
export const clock = (time) => clockFormat.format(new Date(time));
export const day = (time) => dayFormat.format(new Date(time));
