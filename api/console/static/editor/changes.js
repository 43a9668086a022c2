// An import's report, as the import page and the editor show it before anything is done.
import { h } from '../dom.js';
import { count, plural, sentence } from '../format.js';
import { badge, differenceList, notice, table } from '../widgets.js';

export const mostRows = 500;

const loses = ({ action, discards }) => action === 'delete' || discards?.length > 0;
const rank = change => loses(change) ? 0 : change.restart || change.action === 'stop' ? 1 : change.action === 'create' ? 3 : 2;

export const dropsQueues = ({ changes }) => changes.some(({ discards }) => discards?.length > 0);

// cautionsOf lists, as sentences, what a report does that cannot be undone or may not be meant.
export function cautionsOf({ changes, warnings = [] }) {
  const deleted = changes.filter(({ action }) => action === 'delete').length;
  const discards = changes.flatMap(({ id, discards = [] }) =>
    discards.map(({ topic, messages }) => `This discards the queue of ${id} on ${topic}, with ${plural(messages, 'message')} waiting.`));
  const restarts = changes.filter(({ restart }) => restart).length;
  return [
    deleted > 0 && `This deletes ${plural(deleted, 'object')}.`,
    ...discards,
    restarts > 0 && `This restarts or stops ${plural(restarts, 'started subscriber')}.`,
    ...changes.filter(({ reaches }) => reaches).map(({ id, reaches }) =>
      `This restarts ${plural(reaches.length, 'started subscriber')} of ${id}, and stops those that no longer fit: ${reaches.slice(0, 20).join(', ')}${reaches.length > 20 ? '…' : '.'}`),
    ...warnings.slice(0, mostRows).map(({ subscriber, message }) => `${subscriber}: ${message}.`),
    warnings.length > mostRows && sentence(`and ${plural(warnings.length - mostRows, 'more warning')}, which subfleet diff lists.`),
  ].filter(Boolean);
}

export const cautionList = cautions => cautions.length > 0 && notice('warn', h('ul.cautions', cautions.map(caution => h('li', caution))));

// changeList shows the losses first, and every one of them, however long the list is.
export function changeList({ changes }) {
  const shown = changes.toSorted((a, b) => rank(a) - rank(b)).filter((change, i) => i < mostRows || loses(change));
  const state = ({ kind, action, restart, starts }) =>
    restart ? starts ? 'restarts' : 'is stopped' : starts ? 'starts' : kind === 'subscriber' && action === 'create' && 'stays stopped';
  return [table([
    { title: 'Action', kind: 'phase', cell: ({ action }) => badge(action) },
    { title: 'Object', kind: 'wide', cell: change => [
      h('span.muted', change.kind), ' ', h('b', change.id), state(change) && h('span.tag', state(change)), differenceList(change.differences ?? []),
    ] },
  ], shown), changes.length > shown.length && h('footer.hint', `And ${count(changes.length - shown.length)} more, which delete nothing. subfleet diff lists all.`)];
}
