// The revisions of a subscriber or a configuration: what changed, and going back.
import { get } from '../api.js';
import { h, replace } from '../dom.js';
import { cautionList, cautionsOf, changeList } from '../editor/changes.js';
import { moment, sentence } from '../format.js';
import { isAdmin } from '../session.js';
import { button, card, differenceList, labelled, open, table, toast } from '../widgets.js';
import { askWithPreview } from './consent.js';

// revisions takes the route of the object. A deleted one has none.
export function revisions(page, route) {
  const load = () => get(`${route}/revisions`).catch(failure => failure.status === 404 ? [] : Promise.reject(failure));
  return page.live(load, kept => kept.length > 0 && card('Revisions', kept.length > 1 && button('Compare', () => compare(route, kept)), table([
    { title: 'Revision', kind: 'number', cell: ({ revision }) => revision },
    { title: 'Time', kind: 'tight', cell: ({ time }) => moment(time) },
    { title: 'Actor', cell: ({ actor }) => actor },
    { title: 'Changed', kind: 'wide', cell: ({ differences = [] }) => differenceList(differences) },
    isAdmin() && { kind: 'tight', cell: ({ revision }) => revision !== kept[0].revision &&
      button('Roll back', () => rollBack(page, route, revision), '.small') },
  ], kept, ({ revision }) => revision)), 10);
}

async function between(route, from, to) {
  const { differences } = await get(`${route}/revisions/${to}`, { from });
  return differences ? differenceList(differences) : h('p.muted', 'The two are the same.');
}

function compare(route, kept) {
  const result = h('div');
  const choice = (name, chosen) => h('select', { name, onchange: show }, kept.map(({ revision }) => h('option', { selected: revision === chosen }, revision)));
  const [from, to] = [choice('from', kept[1].revision), choice('to', kept[0].revision)];
  async function show() {
    const asked = [from.value, to.value];
    const found = await between(route, ...asked).catch(failure => h('p.problem', sentence(failure.message)));
    if (asked[0] === from.value && asked[1] === to.value) replace(result, found);
  }
  open('Compare revisions', h('.stack', labelled('From', from), labelled('To', to), result));
  return show();
}

const rollBack = (page, route, revision) => askWithPreview({
  route: `${route}/rollback`, body: { revision }, query: { restart: true },
  question: ({ needsRestart }) => ({ title: `Roll back to revision ${revision}?`, verb: needsRestart ? 'Roll back and restart' : 'Roll back', danger: true }),
  describe: report => report.changes.length ? [cautionList(cautionsOf(report)), h('.card.scrolling', changeList(report))] : h('p.muted', 'Nothing would change.'),
  async done() {
    toast(`Rolled back to revision ${revision}`);
    await page.refresh();
  },
});
