// Asking for consent to what the server says will happen.
import { post } from '../api.js';
import { h, replace } from '../dom.js';
import { ask } from '../widgets.js';

// askWithPreview makes a dry run of a request, and shows describe(its answer). The
// request is then sent with that plan. If the server would by now do something else,
// the dialog shows that, and asks again. question(answer) gives the options of ask.
export async function askWithPreview({ route, body, query, describe, question, done }) {
  const shown = h('.stack');
  let preview;
  const look = async () => {
    preview = await post(route, body, { ...query, dryRun: true });
    replace(shown, describe(preview));
  };
  await look();
  return ask({
    ...question(preview), fields: shown,
    async run() {
      try {
        await post(route, body, { ...query, plan: preview.plan });
      } catch (failure) {
        if (failure.status !== 412) throw failure;
        await look();
        throw new Error('Something has changed meanwhile, so nothing was done. The above is what would happen now.');
      }
      await done();
    },
  });
}
