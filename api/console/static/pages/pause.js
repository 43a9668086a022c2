// Pausing and resuming a namespace's subscribers, or those of a set. Each returns a button.
import { post } from '../api.js';
import { h, replace } from '../dom.js';
import { listed, plural, sentence } from '../format.js';
import { mayOperate } from '../session.js';
import { button, labelled, toast } from '../widgets.js';
import { doAsShown } from './consent.js';

const changeEach = ({ verb, done, effect, text }) => page => mayOperate() && button(`${verb}…`, () => {
  let set = '';
  const send = query => post(verb.toLowerCase(), undefined, { set, ...query });
  const describe = ({ changes }) => changes.length
    ? [h('b', `${plural(changes.length, 'subscriber')} will ${effect}: `), listed(changes.map(({ id }) => id))]
    : `No subscriber will ${effect}.`;

  return doAsShown(async () => {
    let shown = await send({ dryRun: true });
    const effects = h('p', { role: 'status' }, describe(shown));
    // Until the answer comes the plan is that of another set, so the server would refuse it.
    async function narrow({ target }) {
      const asked = set = target.value.trim();
      const [{ value, reason }] = await Promise.allSettled([send({ dryRun: true })]);
      if (asked !== set) return;
      shown = value ?? shown;
      replace(effects, value ? describe(value) : sentence(reason.message));
    }
    const field = labelled('Set', h('input', { name: 'set', value: set, oninput: narrow }), 'Optional. Only the subscribers that this set imported.');
    return {
      question: { title: `${verb} subscribers?`, verb, text, danger: effect === 'stop', fields: [field, effects] },
      async act() {
        const { changes } = await send({ plan: shown.plan });
        toast(`${done} ${plural(changes.length, 'subscriber')}`);
        await page.refresh();
      },
    };
  });
});

export const pause = changeEach({ verb: 'Pause', done: 'Paused', effect: 'stop', text: 'Started subscribers stop, until you resume.' });
export const resume = changeEach({
  verb: 'Resume', done: 'Resumed', effect: 'start', text: 'The subscribers that a pause stopped start again. Those that were stopped before it stay stopped.',
});
