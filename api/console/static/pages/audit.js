import { getPage, path } from '../api.js';
import { h } from '../dom.js';
import { moment, plural } from '../format.js';
import { differences } from '../json.js';
import { badge, differenceList, empty, heading, pager, searchBox, table } from '../widgets.js';

const filters = { object: 'Object, such as subscribers/orders', actor: 'Actor', action: 'Action, such as update' };
const mostUnfolded = 4;

export function audit(page) {
  const query = () => Object.fromEntries([...Object.keys(filters), 'after'].map(name => [name, page.query.get(name)]));
  const none = () => Object.values(query()).some(Boolean)
    ? empty('No change matches', 'Each filter takes a whole value.')
    : empty('No changes yet', 'Every change will be listed here, with who made it.');
  page.show('Audit',
    heading('Audit log', Object.entries(filters).map(([name, label]) => searchBox(label, query()[name], value => page.filter({ [name]: value })))),
    page.live(() => getPage('audit', { ...query(), limit: 50 }), ({ items, next }) => [h('.card.audit', items.length ? list(items) : none()), pager(page, next)]));
}

function list(entries) {
  return table([
    { title: 'Time', kind: 'tight', cell: ({ time }) => moment(time) },
    { title: 'Actor', cell: ({ actor }) => actor },
    { title: 'Action', cell: ({ action }) => badge(action) },
    { title: 'Object', kind: 'title', cell: objectLink },
    { title: 'Differences', kind: 'wide', cell({ before, after }) {
      const found = differences(before, after);
      return found.length > mostUnfolded ? h('details', h('summary', plural(found.length, 'field')), differenceList(found)) : differenceList(found);
    } },
  ], entries, ({ id }) => id);
}

function objectLink({ object }) {
  const [, collection, id] = object.match(/^(subscribers|configurations)\/(.+)/) ?? [];
  return id ? h('a.clamp', { href: path`#/${collection}/${id}`, title: object }, object) : object;
}
