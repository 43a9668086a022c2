// What can be done to a subscriber. Most return a button.
import { path, post, request } from '../api.js';
import { h, replace } from '../dom.js';
import { listed, plural, sentence } from '../format.js';
import { returnTo } from '../place.js';
import { mayOperate } from '../session.js';
import { ask, button, checkbox, labelled, timeField, toast, toneOf, unavailable } from '../widgets.js';
import { doAsShown } from './consent.js';

// change tries each subscriber, also after one was refused, and says what became of them.
async function change(page, ids, operation, body) {
  const results = await Promise.allSettled(ids.map(id => post(path`subscribers/${id}/${operation}`, body)));
  const changed = results.map(({ value }) => value).filter(Boolean);
  const failures = results.map(({ reason }) => reason).filter(Boolean);
  const byPhase = [...Map.groupBy(changed, ({ state }) => state.phase)];
  const told = byPhase.map(([phase, group]) => group.length === 1 ? `${group[0].id} is ${phase}` : `${plural(group.length, 'subscriber')} are ${phase}`);
  if (changed.length) toast(told.join('; '), byPhase.length === 1 ? toneOf(byPhase[0][0]) : 'warn');
  await page.refresh();
  if (!changed.length) throw failures[0];
  if (failures.length) toast(`${plural(failures.length, 'subscriber')} did not ${operation}. ${sentence(failures[0].message)}`, 'bad');
}

export const startEach = (page, ids) => change(page, ids, 'start');

export const stopEach = (page, ids) => ask({
  title: `Stop ${ids.length === 1 ? ids[0] : plural(ids.length, 'subscriber')}?`, verb: 'Stop',
  text: 'The calls that have begun are finished. Other messages wait at the broker, if that keeps them.',
  fields: [ids.length > 1 && h('p', h('b', listed(ids))), checkbox('afterBatch', 'First finish every message already received')],
  run: ({ afterBatch }) => change(page, ids, 'stop', { closeAfterBatch: Boolean(afterBatch) }),
});

export const start = (page, id, kind) => mayOperate() && button('Start', () => startEach(page, [id]), kind);
export const stop = (page, id) => mayOperate() && button('Stop', () => stopEach(page, [id]));

const destinations = { earliest: 'The earliest message', latest: 'After the latest message', time: 'A time', position: 'A position at the broker' };

export const seek = (page, id, started) => button('Seek', () => {
  const inUTC = h('span.hint');
  const inputs = {
    time: h('div', timeField('Time', 'time', null, time => replace(inUTC, time && `That is ${time}`), { required: true }), inUTC),
    position: labelled('Position', h('input', { name: 'position', required: true }), 'In the broker’s own form, as its page in the manual gives it.'),
  };
  const slot = h('div', inputs.time);
  const onchange = ({ target }) => slot.replaceChildren(inputs[target.value] ?? '');
  const options = Object.entries(destinations).map(([value, label]) => h('option', { value, selected: value === 'time' }, label));
  return ask({
    title: `Seek ${id}`, verb: 'Seek', danger: true,
    text: `${started ? 'It restarts there' : 'It begins there at its next start'}. Going back delivers messages again; going forward leaves some out for good.`,
    fields: [labelled('Go to', h('select', { name: 'to', onchange }, options)), slot],
    async run({ to, time, position = time ? new Date(time).toISOString() : to }) {
      const { state } = await post(path`subscribers/${id}/seek`, { position });
      if (state.seek?.doneAt) toast(`${id} is moved to ${position}`);
      await page.refresh();
    },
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

export const remove = (id, started) => started ? unavailable('Delete', `${id} is started. Stop it first.`) : button('Delete', async () => {
  const send = async query => (await request('DELETE', path`subscribers/${id}`, { query })).body;
  let purges = false;
  const deleted = await doAsShown(async () => {
    const [plain, purging] = await Promise.all([false, true].map(purge => send({ purge, dryRun: true })));
    return {
      question: {
        title: `Delete ${id}?`, verb: 'Delete', danger: true,
        text: 'A subscriber that is later created with this id goes on where this one left off.',
        fields: checkbox('purge', 'Also delete its position at the broker, its history and the messages kept for it', lossesOf(purging), { checked: purges }),
      },
      act({ purge }) {
        purges = Boolean(purge);
        return send({ purge: purges, plan: (purges ? purging : plain).plan });
      },
    };
  });
  if (!deleted) return;
  toast(`${id} is deleted`);
  returnTo('#/');
});

function lossesOf({ deadLetters, parked, queued }) {
  const losses = [[deadLetters, 'dead letter'], [parked, 'parked message'], [queued, 'queued bus message']].filter(([number]) => number > 0);
  return losses.length ? `That discards ${losses.map(loss => plural(...loss)).join(', ')}.` : 'It has no dead letter, parked message or queued bus message.';
}
