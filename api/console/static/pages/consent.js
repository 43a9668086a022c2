// Asking for consent to what the server says will happen.
import { post } from '../api.js';
import { ask, checkbox, notice } from '../widgets.js';

const mostUnaskedTries = 5;

// discardMoreBox is the way to drop a queue that grows faster than anyone can agree to its size.
export const discardMoreBox = () => checkbox('discardMore', 'Also discard the messages that arrive after this count');

// doAsShown returns whether the thing was done. look() finds out what would happen, and
// returns {question, act}. question has the options of ask, and is left out if nothing needs
// consent. act gets the dialog's fields. It fails with 412 if the server would by now do
// something else, and all begins again. If question.dropsQueues, it then has discardMoreBox.
export async function doAsShown(look) {
  for (let tries = 1; ; tries++) {
    const { question, act } = await look();
    let acting;
    if (question) {
      const changed = tries > 1 && notice('bad', 'Something has changed meanwhile, so nothing was done. This is what would happen now.');
      await ask({ ...question, fields: [changed, question.fields, changed && question.dropsQueues && discardMoreBox()], run: fields => Promise.allSettled([acting = act(fields)]) });
      if (!acting) return false;
    }
    try {
      await (acting ?? act());
      return true;
    } catch (failure) {
      if (failure.status !== 412 || !question && tries >= mostUnaskedTries) throw failure;
    }
  }
}

// askWithPreview makes a dry run of a request, and shows describe(its answer). The
// request is then sent with that plan. question(answer) gives the options of ask.
export const askWithPreview = ({ route, body, query, describe, question, done }) => doAsShown(async () => {
  const preview = await post(route, body, { ...query, dryRun: true });
  return {
    question: { ...question(preview), fields: describe(preview) },
    act: () => post(route, body, { ...query, plan: preview.plan }).then(done),
  };
});
