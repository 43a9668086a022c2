// The dialogs that remove something from the bus. Each function returns the button
// that opens one. It reads anew what would be lost, and removes no more than that.
import { get, path, request } from '../api.js';
import { plural } from '../format.js';
import { button } from '../widgets.js';
import { doAsShown } from './consent.js';

// question returns {title, text, run}.
const confirmed = (page, verb, question) => button(verb, () => doAsShown(async () => {
  const { run, ...words } = await question();
  return { question: { ...words, verb, danger: true }, act: fields => run(fields).finally(() => page.refresh()) };
}));

const queuesWhere = async test => (await get('bus/queues')).filter(test);
const waitingIn = queues => queues.reduce((sum, { depth }) => sum + depth, 0);
const etagOf = async route => (await request('GET', route)).headers.get('ETag');

// discarding asks about queues that go with their owner. The server refuses if more has come to wait in them meanwhile.
async function discarding(title, owns, route, etag) {
  const most = waitingIn(await queuesWhere(owns));
  return {
    title, dropsQueues: true, text: most ? `This discards the ${plural(most, 'message')} in its queues.` : 'No message waits in its queues.',
    run: ({ discardMore }) => request('DELETE', route, { etag, query: discardMore ? {} : { most } }),
  };
}

export const deleteTopic = (page, id) => confirmed(page, 'Delete', async () => {
  const route = path`bus/topics/${id}`;
  const etag = await etagOf(route);
  return {
    title: `Delete ${id}?`, text: 'Clients can no longer use it. Subscribers still can. It is not deleted while a client has a right on it, or subscribes to it.',
    run: () => request('DELETE', route, { etag }),
  };
});

export const deleteClient = (page, id) => confirmed(page, 'Delete', async () => {
  const route = path`bus/clients/${id}`;
  const etag = await etagOf(route);
  return discarding(`Delete ${id}?`, ({ client }) => client === id, route, etag);
});

export const deleteQueues = (page, { id, subscriber }) => confirmed(page, 'Delete', () =>
  discarding(`Delete the queues of ${subscriber}?`, queue => queue.subscriber === subscriber, `bus/queues/${id}`));

export const purge = (page, { id, topic, client, subscriber }) => confirmed(page, 'Purge', async () => {
  const most = waitingIn(await queuesWhere(queue => queue.id === id));
  return {
    title: 'Purge this queue?', text: `This discards the next ${plural(most, 'message')} for ${client ?? subscriber} on ${topic}, which is all that waits at present.`,
    run: async () => most > 0 && request('DELETE', `bus/queues/${id}/messages`, { query: { most } }),
  };
});
