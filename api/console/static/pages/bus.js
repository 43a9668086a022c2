// The built-in bus: its topics, its clients, and what waits for whom.
import { get, path } from '../api.js';
import { h } from '../dom.js';
import { count, moment } from '../format.js';
import { isAdmin } from '../session.js';
import { badge, empty, heading, linkButton, searchBox, table, tabs } from '../widgets.js';
import { deleteClient, deleteQueues, deleteTopic, purge } from './busremove.js';

const mostRows = 200;

const lists = {
  topics: { draw: topics, create: 'topic', none: ['No topic is declared', 'Only subscribers and administrators can use a topic that is not declared. Declare one to let clients use it.'] },
  clients: { draw: clients, create: 'client', none: ['No clients yet', 'A client is a program that publishes, pulls or is called back.'] },
  queues: { draw: queues, none: ['No queues', 'Each subscription, of a client or of a subscriber, has one.'] },
};

export function bus(page, tab = 'topics') {
  const { draw, create, none } = lists[tab];
  const search = () => page.query.get('search')?.toLowerCase() ?? '';
  const matches = ({ id, name, topic, client, subscriber }) =>
    [id, name, topic, client, subscriber].some(text => typeof text === 'string' && text.toLowerCase().includes(search()));
  const load = () => Promise.all([get('bus/queues'), tab !== 'queues' && get(`bus/${tab}`)]);
  const narrow = search => {
    page.filter({ search });
    page.redraw();
  };
  page.show('Bus',
    heading('Bus', searchBox('Search by id or name', page.query.get('search'), narrow), isAdmin() && create && linkButton(`#/bus/new-${create}`, `New ${create}`, '.primary')),
    tabs('Bus', [['#/bus', 'Topics'], ['#/bus/clients', 'Clients'], ['#/bus/queues', 'Queues']], page.address),
    page.live(load, ([allQueues, objects]) => {
      const found = (objects || allQueues.toSorted((a, b) => b.depth - a.depth)).filter(matches);
      if (!found.length) return h('.card', search() ? empty('Nothing matches', 'Change the search to see others.') : empty(...none));
      return h('.card', draw(page, found.slice(0, mostRows), allQueues),
        found.length > mostRows && h('footer.hint', `And ${count(found.length - mostRows)} more; search to find them.`));
    }, 5));
}

const identity = ({ id, name, description }) => [h('b', id), h('.hint', [name, description].filter(Boolean).join(' · '))];
const waiting = (queues = []) => count(queues.reduce((sum, { depth }) => sum + depth, 0));

function topics(page, found, allQueues) {
  const byTopic = Map.groupBy(allQueues, ({ topic }) => topic);
  return table([
    { title: 'Topic', kind: 'wide', cell: identity },
    { title: 'Access', kind: 'phase', cell: topic => topic.public ? badge('public', 'info') : badge('private') },
    { title: 'Subscriptions', kind: 'number', cell: ({ id }) => count(byTopic.get(id)?.length ?? 0) },
    { title: 'Waiting', kind: 'number', cell: ({ id }) => waiting(byTopic.get(id)) },
    isAdmin() && { title: '', kind: 'controls', cell: ({ id }) => [
      linkButton(path`#/bus/topics/${id}/edit`, 'Edit'), deleteTopic(page, id),
    ] },
  ], found, ({ id }) => id);
}

function clients(page, found, allQueues) {
  const byClient = Map.groupBy(allQueues, ({ client }) => client);
  const listed = (label, topics) => topics?.length > 0 && h('div', h('span.muted', label), topics.map(topic => h('span.tag', topic)));
  return table([
    { title: 'Client', kind: 'title', cell: client => [identity(client), client.admin && badge('admin', 'info')] },
    { title: 'Address', cell: ({ address }) => address && h('code', address) },
    { title: 'Rights', kind: 'wide', cell: ({ rights = {} }) => Object.entries(rights).map(([right, topics]) => listed(right, topics)) },
    { title: 'Routing', kind: 'wide', cell: ({ subscriptions, exposes }) => [listed('receives', subscriptions?.map(({ topic }) => topic)), listed('answers', exposes)] },
    { title: 'Waiting', kind: 'number', cell: ({ id }) => waiting(byClient.get(id)) },
    isAdmin() && { title: '', kind: 'controls', cell: ({ id }) => [
      linkButton(path`#/bus/clients/${id}/edit`, 'Edit'), deleteClient(page, id),
    ] },
  ], found, ({ id }) => id);
}

function queues(page, found) {
  const status = ({ status, depth, maxMessages }) => depth >= maxMessages ? badge('full', 'bad') : badge(status, status === 'live' ? 'good' : 'warn');
  return table([
    { title: 'Topic', kind: 'title', cell: ({ topic }) => h('b', topic) },
    { title: 'Status', kind: 'phase', cell: status },
    { title: 'For', kind: 'wide', cell: ({ client, subscriber, callback, expiresAt }) => [
      client ?? h('a', { href: path`#/subscribers/${subscriber}` }, subscriber),
      h('.hint', !client ? 'subscriber' : callback ? 'client, called back' : 'client, pulls', expiresAt && [', until ', moment(expiresAt)]),
    ] },
    { title: 'Waiting', kind: 'number', cell: ({ depth }) => count(depth) },
    { title: 'Limit', kind: 'number', cell: ({ maxMessages }) => count(maxMessages) },
    isAdmin() && { title: '', kind: 'controls', cell: queue => queue.status === 'abandoned' ? deleteQueues(page, queue) : queue.depth > 0 && purge(page, queue) },
  ], found, ({ id }) => id);
}
