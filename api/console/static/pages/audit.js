import { getPage, path } from '../api.js';
import { h } from '../dom.js';
import { moment, plural } from '../format.js';
import { differences } from '../json.js';
import { badge, button, differenceList, empty, heading, pager, searchBox, table, timeField } from '../widgets.js';

const filters = ['search', 'object', 'actor', 'action', 'since', 'until', 'after'];
const mostUnfolded = 4;

export function audit(page) {
  const query = () => Object.fromEntries(filters.map(name => [name, page.query.get(name)]));
  const bound = (label, name) => timeField(label, name, query()[name], time => page.filter({ [name]: time }));
  const none = () => Object.values(query()).some(Boolean)
    ? empty('No change matches', 'Change the search or the period to see others.')
    : empty('No changes yet', 'Every change will be listed here, with who made it.');
  // A link from another page may name one of these.
  const only = name => query()[name] && h('p', `Only the ${name} `, h('b', query()[name]), ' ', button('Show all', () => page.filter({ [name]: null }), '.small'));
  page.show('Audit',
    heading('Audit log'),
    h('.filters', searchBox('Search by object, actor or action', query().search, search => page.filter({ search })), bound('From', 'since'), bound('Until', 'until')),
    page.live(() => getPage('audit', { ...query(), limit: 50 }), ({ items, next }) => [
      ['object', 'actor', 'action'].map(only), h('.card.audit', items.length ? list(items) : none()), pager(page, next),
    ]));
}

function list(entries) {
  return table([
    { title: 'Time', kind: 'tight', cell: ({ time }) => moment(time) },
    { title: 'Actor', cell: ({ actor }) => actor },
    { title: 'Action', cell: ({ action }) => badge(action) },
    { title: 'Object', kind: 'title', cell: objectLink },
    { title: 'Differences', kind: 'wide', cell(entry) {
      const found = entry.differences ?? differences(entry.before ?? {}, entry.after ?? {});
      return found.length > mostUnfolded ? h('details', h('summary', plural(found.length, 'field')), differenceList(found)) : differenceList(found);
    } },
  ], entries, ({ id }) => id);
}

function objectLink({ object }) {
  const [, collection, id] = object.match(/^(subscribers|configurations)\/(.+)/) ?? [];
  return id ? h('a.clamp', { href: path`#/${collection}/${id}`, title: object }, object) : object;
}
