// The settings that most people give, by broker and by handler, each with an
// example. The form shows these at once, and folds the rest away.

const connection = url => ({ 'brokerConnection.urls': url, 'brokerConnection.username': '', 'brokerConnection.password': '' });
const mqtt = { ...connection('mqtt://localhost:1883'), 'subscribeTopic.topics': 'sensors/+/temperature' };

export const brokerTemplates = {
  'kafka': { ...connection('kafka://localhost:9092'), 'subscribeTopic.topics': 'orders', 'subscribeTopic.startFrom': '' },
  'rabbitmq': { ...connection('amqp://localhost:5672'), 'subscribeTopic.queue.name': 'orders' },
  'jetstream': { ...connection('nats://localhost:4222'), 'subscribeTopic.stream': 'ORDERS', 'subscribeTopic.startFrom': '' },
  'nats': { ...connection('nats://localhost:4222'), 'subscribeTopic.subjects': 'orders.>' },
  'stan': { ...connection('nats://localhost:4222'), 'brokerConnection.clusterId': 'test-cluster', 'subscribeTopic.channel': 'orders' },
  'mqtt5': mqtt,
  'mqtt3': mqtt,
  'redis-streams': { ...connection('redis://localhost:6379'), 'subscribeTopic.streams': 'orders', 'subscribeTopic.startFrom': '' },
  'redis-pubsub': { ...connection('redis://localhost:6379'), 'subscribeTopic.channels': 'orders' },
  'bus': { 'subscribeTopic.topics': 'orders' },
};

export const handlerTemplates = {
  http: { url: 'http://localhost:9000/orders', bearerToken: '', body: '{"order": json.id}' },
  program: { name: 'orders.py', args: '' },
  sql: { pool: 'main', statement: 'INSERT INTO orders (id) VALUES ($1)', params: 'json.id' },
  table: { pool: 'main', name: 'public.customers', envelope: '', exactlyOnce: '' },
  publish: { ...connection(''), topic: 'orders' },
  window: { size: '1m', retention: '' },
};

export const deliveryTemplate = { ordering: '', key: 'json.customerId', concurrency: '', filter: 'json.total > 0' };
export const decoderTemplate = { format: '' };

// These are the settings of each kind of object, outside a broker and a handler.
export const objectTemplates = {
  subscriber: { id: 'orders', replicas: '' },
  configuration: { id: 'kafka-main' },
  topic: { id: 'orders', name: '', description: '', public: '' },
  client: {
    'id': 'billing', 'name': '', 'description': '', 'address': 'http://billing:9000', 'password': '', 'admin': '',
    'rights.publish': 'invoices', 'rights.subscribe': 'orders', 'subscriptions': '[{"topic": "orders"}]',
  },
  namespace: {
    'id': 'payments', 'groups.ADMIN': '', 'groups.USER': '', 'groups.VIEWER': '', 'allow.destinations': '*.payments.internal',
    'allow.programs': '', 'allow.sqlPools': '', 'allow.busTopics': '', 'limits.subscribers': '500', 'limits.replicas': '1000',
  },
};
