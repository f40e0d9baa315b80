// Label selectors, as api.ParseSelector reads them.

const word = String.raw`[^\s,=()!]+`;
const forms = [
  [String.raw`(${word})\s+(in|notin)\s*\(([^()=]*)\)`, (key, op, set) => [key, op === 'notin', set.split(',')]],
  [String.raw`(${word})\s*(!=|==|=)([^,=()]*)`, (key, op, value) => [key, op === '!=', [value]]],
  [String.raw`(!?)(${word})`, (not, key) => [key, not === '!']],
].map(([pattern, read]) => [new RegExp(`^${pattern}$`), read]);

// parseSelector returns a test of labels, or null if the text is no selector.
export function parseSelector(text) {
  const terms = [];
  for (const part of text.trim() ? text.split(/,(?![^(]*\))/) : []) {
    const [pattern, read] = forms.find(([pattern]) => pattern.test(part.trim())) ?? [];
    if (!pattern) return null;
    const [key, negate, values] = read(...part.trim().match(pattern).slice(1));
    terms.push({key, negate, values: values?.map((v) => v.trim())});
  }
  return (labels) => terms.every(({key, negate, values}) =>
    (Object.hasOwn(labels ?? {}, key) && (!values || values.includes(labels[key]))) !== negate);
}
