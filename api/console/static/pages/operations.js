// What can be done to a subscriber. Each returns a button.
import { path, post, request } from '../api.js';
import { h } from '../dom.js';
import { plural } from '../format.js';
import { returnTo } from '../place.js';
import { mayOperate } from '../session.js';
import { ask, button, checkbox, labelled, toast, toneOf } from '../widgets.js';

async function change(page, id, operation, body) {
  const { state } = await post(path`subscribers/${id}/${operation}`, body);
  toast(`${id} is ${state.phase}`, toneOf(state.phase));
  await page.refresh();
}

export const start = (page, id, kind) => mayOperate() && button('Start', () => change(page, id, 'start'), kind);

export const stop = (page, id) => mayOperate() && button('Stop', () => ask({
  title: `Stop ${id}?`, verb: 'Stop',
  text: 'It finishes the calls that it has begun. Other messages wait at the broker, if that keeps them.',
  fields: checkbox('afterBatch', 'First finish every message already received'),
  run: ({ afterBatch }) => change(page, id, 'stop', { closeAfterBatch: Boolean(afterBatch) }),
}));

const changeEach = (verb, done, text) => page => mayOperate() && button(`${verb}…`, () => ask({
  title: `${verb} subscribers?`, verb, text, danger: verb === 'Pause',
  fields: labelled('Set', h('input', { name: 'set' }), 'Optional. Only the subscribers that this set imported.'),
  async run({ set }) {
    const { changes } = await post(verb.toLowerCase(), undefined, { set: set.trim() });
    toast(`${done} ${plural(changes.length, 'subscriber')}`);
    await page.refresh();
  },
}));

export const pause = changeEach('Pause', 'Paused', 'Every started subscriber stops, until you resume.');
export const resume = changeEach('Resume', 'Resumed', 'The subscribers that a pause stopped start again. Those that were stopped before it stay stopped.');

const destinations = { earliest: 'The earliest message', latest: 'After the latest message', time: 'A time', position: 'A position at the broker' };

export const seek = (page, id, started) => button('Seek', () => {
  const inputs = {
    time: labelled('Time', h('input', { name: 'time', type: 'datetime-local', step: 1, required: true }), 'In this browser’s time zone.'),
    position: labelled('Position', h('input', { name: 'position', required: true }), 'In the broker’s own form, as its page in the manual gives it.'),
  };
  const slot = h('div', inputs.time);
  const onchange = ({ target }) => slot.replaceChildren(inputs[target.value] ?? '');
  const options = Object.entries(destinations).map(([value, label]) => h('option', { value, selected: value === 'time' }, label));
  return ask({
    title: `Seek ${id}`, verb: 'Seek', danger: true,
    text: `${started ? 'It restarts there' : 'It begins there at its next start'}. Going back delivers messages again; going forward leaves some out for good.`,
    fields: [labelled('Go to', h('select', { name: 'to', onchange }, options)), slot],
    run: ({ to, time, position }) => change(page, id, 'seek', { position: time ? new Date(time).toISOString() : position ?? to }),
  });
});

export const skip = (page, id, message) => button('Skip', () => ask({
  title: 'Skip this message?', verb: 'Skip',
  text: ['The message ', h('code', message), ' becomes a dead letter, which you can redrive later, and the messages behind it go on.'],
  async run() {
    await post(path`subscribers/${id}/skip`, { id: message });
    toast('The message is now a dead letter');
    await page.refresh();
  },
}), '.small');

export const remove = id => button('Delete', () => ask({
  title: `Delete ${id}?`, verb: 'Delete', danger: true,
  text: 'A subscriber that is later created with this id goes on where this one left off.',
  fields: checkbox('purge', 'Also delete its position at the broker, its dead letters and its history'),
  async run({ purge }) {
    await request('DELETE', path`subscribers/${id}`, { query: { purge: Boolean(purge) } });
    toast(`${id} is deleted`);
    returnTo('#/');
  },
}));
