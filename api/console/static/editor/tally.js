// The results of a try, in counts and sentences.
import { count, plural } from '../format.js';

const withOutcome = (results, outcome) => results.filter(result => result.outcome === outcome);
const share = (part, all) => `${count(part.length)} of ${count(all.length)}`;

// Each has the words for the start of a summary, and those for later in it.
const fates = [
  ['delivered', 'be delivered', 'delivered'], ['passes', 'go on to a handler', 'passed on'], ['filtered', 'be dropped', 'dropped'],
  ['deadLetter', 'be given up', 'given up'], ['waits', 'be kept waiting', 'kept waiting'],
];

// fateOf promises no delivery while there is no valid handler to make a call.
export const fateOf = ({ outcome, call }) => outcome !== 'call' ? outcome : call ? 'delivered' : 'passes';

export function summaryOf(results) {
  const late = results.filter(({ outOfTime }) => outOfTime);
  const untold = withOutcome(results, undefined).filter(({ outOfTime }) => !outOfTime);
  const told = fates.map(([fate, ...words]) => [results.filter(result => fateOf(result) === fate), ...words]).filter(([some]) => some.length > 0)
    .map(([some, first, later], i) => i ? `${count(some.length)} ${later}` : `${share(some, results)} would ${first}`);
  return [
    ...told, untold.length > 0 && `${share(untold, results)} cannot be told yet`, late.length > 0 && `${share(late, results)} could not be tried in time`,
  ].filter(Boolean).join(', ');
}

// warningOf is a sentence if no sample would reach the handler.
export function warningOf(results) {
  if (!results.length || results.some(({ outcome }) => !outcome || outcome === 'call')) return null;
  return withOutcome(results, 'filtered').length === results.length
    ? 'The filter drops every sample. A dropped message is acknowledged, and never reaches the handler.'
    : 'No sample would reach the handler.';
}

// effectsOf gives the notes for the fields, as showEffects takes them. isSet tells
// whether a setting of delivery is given.
export function effectsOf(results, isSet) {
  if (!results.some(({ outcome }) => outcome)) return [];
  const dropped = withOutcome(results, 'filtered');
  const keyed = results.filter(({ key }) => key);
  const failed = Map.groupBy(results.filter(({ setting }) => setting), ({ setting }) => setting);
  return [
    isSet('filter') && { path: 'config.delivery.filter', tone: dropped.length === results.length ? 'warn' : 'info', text: `${share(dropped, results)} would be dropped.` },
    isSet('key') && { path: 'config.delivery.key', tone: 'info', text: `${plural(new Set(keyed.map(({ key }) => key)).size, 'key')} among ${plural(keyed.length, 'message')}.` },
    // A decoder fails as a whole, and its format is the field that stands for it.
    ...[...failed].map(([setting, some]) => ({
      path: setting.replace(/ecoder$/, '$&.format'), tone: 'bad', text: `Fails on ${share(some, results)}: ${some[0].error}`,
    })),
  ].filter(Boolean);
}
