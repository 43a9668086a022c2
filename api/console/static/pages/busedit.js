// The dialogs that change the bus. Each function returns the button that opens one.
import { get, path, request } from '../api.js';
import { h } from '../dom.js';
import { Failure } from '../http.js';
import { parseObject, pretty } from '../json.js';
import { ask, button, checkbox, labelled, toast } from '../widgets.js';

export const confirmed = (page, { run, ...question }) => button(question.verb, () => ask({
  ...question, danger: true, run: () => run().then(() => page.refresh()),
}));

const input = (name, value, attributes) => labelled(name, h('input', { name, value, autocomplete: 'off', ...attributes }));

function editing(page, kind, id, fieldsOf, documentOf) {
  return button(id ? 'Edit' : `New ${kind}`, async () => {
    const { body: stored, headers } = id ? await request('GET', path`bus/${kind}s/${id}`) : { body: {} };
    return ask({
      title: id ? `Edit ${id}` : `New ${kind}`, verb: id ? 'Save' : 'Create',
      fields: [!id && input('id', '', { required: true }), input('name', stored.name), input('description', stored.description), fieldsOf(stored)],
      async run({ id: newId, ...fields }) {
        // A PUT would replace the one that exists.
        if (newId && (await get(`bus/${kind}s`)).some(other => other.id === newId)) throw new Failure(409, `the ${kind} ${newId} exists already`);
        await request('PUT', path`bus/${kind}s/${id ?? newId}`, { body: documentOf(fields), etag: headers?.get('ETag') });
        toast(`${id ?? newId} is saved`);
        await page.refresh();
      },
    });
  }, id ? '' : '.primary');
}

export const editTopic = (page, id) => editing(page, 'topic', id,
  topic => checkbox('public', 'public', 'Every client may use it. Otherwise a client needs a right.', { checked: topic.public }),
  fields => ({ ...fields, public: Boolean(fields.public) }));

export const editClient = (page, id) => editing(page, 'client', id,
  ({ id, name, description, address, password, admin, ...routing }) => [
    input('address', address, { placeholder: 'Where it is called back, such as http://billing:9000' }),
    input('password', password, { type: 'password', autocomplete: 'new-password', onfocus: ({ target }) => target.select() }),
    checkbox('admin', 'admin', 'It may act as any client.', { checked: admin }),
    labelled('Rights and subscriptions', h('textarea.code', { name: 'routing', rows: 7, spellcheck: 'false' }, id && pretty(routing)),
      'JSON, such as {"rights": {"publish": ["orders"], "subscribe": ["invoices"]}, "subscriptions": [{"topic": "invoices"}]}. Removing a subscription discards its queue.'),
  ],
  ({ routing, admin, ...fields }) => ({ ...parseObject(routing.trim() || '{}'), ...fields, admin: Boolean(admin) }));
