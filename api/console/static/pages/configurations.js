import { get, getPage, path, request } from '../api.js';
import { h } from '../dom.js';
import { count, plural } from '../format.js';
import { pretty } from '../json.js';
import { returnTo } from '../place.js';
import { isAdmin } from '../session.js';
import { ask, badge, button, card, crumb, empty, heading, linkButton, pager, searchBox, table, toast, unavailable } from '../widgets.js';
import { revisions } from './revisions.js';
import { rollingEdit } from './rollout.js';

const limit = 50;

// The list takes a regular expression that matches the whole id.
const containing = text => text && `(?i).*${text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')}.*`;

export function configurations(page) {
  const search = () => page.query.get('search');
  const load = () => getPage('configurations', { id: containing(search()), after: page.query.get('after'), limit });
  const create = label => isAdmin() && linkButton('#/new-configuration', label, '.primary');
  const none = () => search()
    ? empty('No configuration matches', 'Change the search to see others.')
    : empty('No configurations yet', 'A configuration holds settings that several subscribers share, such as a broker’s address.', create('Create a configuration'));
  page.show('Configurations',
    heading('Configurations', searchBox('Search by id', search(), search => page.filter({ search })), create('New configuration')),
    page.live(load, ({ items, next }) => [h('.card', items.length ? list(items) : none()), pager(page, next)]));
}

function list(items) {
  return table([
    { title: 'Configuration', kind: 'title', cell: ({ id }) => h('a', { href: path`#/configurations/${id}` }, id) },
    { title: 'Broker', cell: ({ factory }) => factory?.id },
    { title: 'Sets', kind: 'wide', cell: ({ id, factory, ...rest }) => Object.keys(rest).map(name => h('span.tag', name)) },
  ], items, ({ id }) => id);
}

export function configuration(page, id) {
  const route = path`configurations/${id}`;
  const load = () => Promise.all([request('GET', route), get(`${route}/subscribers`)]);
  const remove = etag => button('Delete', () => ask({
    title: `Delete ${id}?`, text: 'No subscriber uses it.', verb: 'Delete', danger: true,
    async run() {
      await request('DELETE', route, { etag });
      toast(`${id} is deleted`);
      returnTo('#/configurations');
    },
  }));
  const inUse = users => unavailable('Delete', `${id} is used by ${plural(users.length, 'subscriber')}. Edit or delete each first.`);
  page.show(id, crumb('#/configurations', 'Configurations'), page.live(load, ([{ body, headers }, users]) => [
    heading(id, isAdmin() && [linkButton(`#/${route}/edit`, 'Edit'), users.length ? inUse(users) : remove(headers.get('ETag'))]),
    h('.notices', rollingEdit(users.map(({ state }) => state))),
    h('.columns',
      card('Settings', null, h('pre.document', pretty(body))),
      card('Used by', null, users.length ? usedBy(users) : empty('No subscriber', 'Choose it under Configurations when you edit one.'))),
  ], 5), revisions(page, route));
}

// Those that are not running come first, since one of them halts a rolling edit.
function usedBy(users) {
  const calm = ({ state }) => ['running', 'stopped'].includes(state.phase);
  return [table([
    { title: 'Subscriber', kind: 'title', cell: ({ id }) => h('a', { href: path`#/subscribers/${id}` }, id) },
    { title: 'Phase', kind: 'phase', cell: ({ state }) => badge(state.phase) },
  ], users.toSorted((a, b) => calm(a) - calm(b)).slice(0, limit), ({ id }) => id),
  users.length > limit && h('footer.hint', `And ${count(users.length - limit)} more.`)];
}
