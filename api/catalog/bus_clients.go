package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"subfleet/api/wire"
	"subfleet/bus"
	"subfleet/db"
	"subfleet/internal/setting"
	"subfleet/spec"
)

// storedClient is a client with its password's hash, and its import's set.
type storedClient struct {
	bus.Client
	set *string
}

// readClients reads one client, or all for an empty id.
func readClients(ctx context.Context, q *db.Queries, id string) ([]storedClient, error) {
	rows, err := q.ListBusClients(ctx, id)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	clients, byID := make([]storedClient, len(rows)), make(map[string]*storedClient, len(rows))
	for i, row := range rows {
		clients[i] = storedClient{set: row.ImportSet, Client: bus.Client{
			ID: row.ID, Name: row.Name, Description: row.Description, Address: row.Address, PasswordHash: row.PasswordHash, Admin: row.Admin,
		}}
		byID[row.ID] = &clients[i]
	}
	// A read without the lock may meet rows of a client that was made meanwhile.
	of := func(id string) *storedClient { return cmp.Or(byID[id], &storedClient{}) }
	rights, err := q.ListBusRights(ctx, id)
	if err != nil {
		return nil, err
	}
	for _, row := range rights {
		topics := of(row.ClientID).Rights.Of(row.Action)
		*topics = append(*topics, row.Topic)
	}
	exposures, err := q.ListBusExposures(ctx, id)
	if err != nil {
		return nil, err
	}
	for _, row := range exposures {
		client := of(row.ClientID)
		client.Exposes = append(client.Exposes, row.Topic)
	}
	subscriptions, err := q.ListBusSubscriptions(ctx, id)
	for _, row := range subscriptions {
		s := bus.Subscription{
			Topic: row.Topic, MaxMessages: row.MaxMessages, Callback: bus.Encoding(row.Callback),
			Configuration: row.Configuration, Suspended: row.Status == bus.Suspended,
		}
		s.SetExpiry(row.ExpiresAt)
		client := of(*row.ClientID)
		client.Subscriptions = append(client.Subscriptions, s)
	}
	for i := range clients {
		clients[i].Client = clients[i].Normal()
	}
	return clients, err
}

func readClient(ctx context.Context, q *db.Queries, id string) (*bus.Client, error) {
	if valid := bus.CheckClientID(id) == nil; !valid {
		return nil, nil
	}
	clients, err := readClients(ctx, q, id)
	if len(clients) == 0 {
		return nil, err
	}
	return &clients[0].Client, err
}

// BusClients lists the clients, masked.
func (c *Catalog) BusClients(ctx context.Context) ([]bus.Client, error) {
	return maskedClients(readClients(ctx, db.New(c.pool), ""))
}

// Clients lists the stored clients, masked.
func (b *BusEdit) Clients(ctx context.Context) ([]bus.Client, error) {
	return maskedClients(readClients(ctx, b.e.q, ""))
}

func maskedClients(stored []storedClient, err error) ([]bus.Client, error) {
	clients := make([]bus.Client, len(stored))
	for i, client := range stored {
		clients[i] = client.Masked()
	}
	return clients, err
}

// BusClient reads one client, masked.
func (c *Catalog) BusClient(ctx context.Context, id string) (bus.Client, error) {
	client, err := readClient(ctx, db.New(c.pool), id)
	if client == nil {
		return bus.Client{}, cmp.Or(err, notFound("client", id))
	}
	return client.Masked(), err
}

// PutBusClient creates or replaces a client from the JSON in body. most is as for LimitDiscards.
func (c *Catalog) PutBusClient(ctx context.Context, actor, id string, body []byte, ifMatch Precondition, most int64) (created bool, err error) {
	client, err := spec.ParseBusObject[bus.Client](body, "id", id)
	if err == nil {
		err = spec.OpenPassword(client, c.keys).Err()
	}
	if err != nil {
		return false, invalid("the client", err)
	}
	if err := c.hashPassword(ctx, client); err != nil {
		return false, err
	}
	err = c.EditBus(ctx, actor, func(b *BusEdit) error {
		former, err := readClient(ctx, b.e.q, id)
		if created = former == nil; err != nil {
			return err
		}
		if err := ifMatch.check("the client", id, former.Revision()); err != nil {
			return err
		}
		return cmp.Or(invalid(named("the client", id), b.putClient(ctx, keepingPassword(*client, former), former)), b.LimitDiscards(most))
	})
	return created, err
}

// hashPassword is slow, so it runs before any lock is taken.
func (c *Catalog) hashPassword(ctx context.Context, client *bus.Client) error {
	if client.Password == "" || client.Password == setting.Mask {
		return nil
	}
	logins, err := db.New(c.pool).GetBusLogin(ctx, client.ID)
	if err != nil {
		return err
	}
	client.PasswordHash, err = bus.HashPassword(client.Password, append(logins, db.GetBusLoginRow{})[0].PasswordHash)
	client.Password = ""
	return err
}

// keepingPassword lets a document that gives no password keep the stored one.
func keepingPassword(client bus.Client, former *bus.Client) bus.Client {
	if client.PasswordHash == "" && former != nil && former.PasswordHash != "" {
		client.Password, client.PasswordHash = "", former.PasswordHash
	}
	return client
}

// ChangeClient stores what change makes of a client. With create, one that does
// not exist begins empty.
func (b *BusEdit) ChangeClient(ctx context.Context, id string, create bool, change func(*bus.Client) error) error {
	former, err := readClient(ctx, b.e.q, id)
	if err != nil || former == nil && !create {
		return cmp.Or(err, notFound("client", id))
	}
	client := bus.Client{ID: id}
	if former != nil {
		client = former.Normal()
	}
	if err := change(&client); err != nil {
		return err
	}
	return invalid(named("the client", setting.Shorten(id)), b.putClient(ctx, client, former))
}

// DeleteBusClient removes a client, with its queues and callbacks.
// It refuses if the queues hold more than most messages, unless that is negative.
func (c *Catalog) DeleteBusClient(ctx context.Context, actor, id string, ifMatch Precondition, most int64) error {
	return c.EditBus(ctx, actor, func(b *BusEdit) error {
		former, err := readClient(ctx, b.e.q, id)
		if err != nil || former == nil {
			return cmp.Or(err, notFound("client", id))
		}
		if err := ifMatch.check("the client", id, former.Revision()); err != nil {
			return err
		}
		return cmp.Or(b.deleteClient(ctx, *former), b.LimitDiscards(most))
	})
}

func (b *BusEdit) deleteClient(ctx context.Context, former bus.Client) error {
	discards, err := b.discards(ctx, bus.Client{ID: former.ID})
	if err != nil {
		return err
	}
	b.e.record(wire.Change{Kind: KindBusClient, ID: former.ID, Action: wire.Delete, Discards: discards}, toJSON(former.Masked()), nil)
	b.e.later(func(ctx context.Context) error {
		if err := b.e.q.DropBusSubscriptions(ctx, db.DropBusSubscriptionsParams{ClientID: former.ID, Kept: []string{}}); err != nil {
			return err
		}
		return b.e.q.DeleteBusClient(ctx, former.ID)
	})
	return b.planCallbacks(ctx, bus.Client{ID: former.ID}, former)
}

// discards lists the stored queues of a client that it will no longer subscribe to.
func (b *BusEdit) discards(ctx context.Context, next bus.Client) (discards []wire.Discard, err error) {
	queues, err := b.e.q.ListBusQueuesOfClient(ctx, next.ID)
	for _, queue := range queues {
		if next.Subscription(queue.Topic) == nil {
			discards = append(discards, wire.Discard{Topic: queue.Topic, Messages: queue.Depth})
		}
	}
	return discards, err
}

// putClient returns a setting.Problems for a client at fault.
func (b *BusEdit) putClient(ctx context.Context, client bus.Client, former *bus.Client) error {
	was := cmp.Or(former, &bus.Client{})
	if err := b.checkClient(ctx, &client, was); err != nil {
		return err
	}
	client = client.Normal()
	// It follows from the rights, and so is no change by itself.
	unmarked := func(c bus.Client) bus.Client {
		c = c.Normal()
		for i := range c.Subscriptions {
			c.Subscriptions[i].Suspended = false
		}
		return c
	}
	if before, after := unmarked(*was), unmarked(client); !reflect.DeepEqual(before, after) {
		change, shown := wire.Change{Kind: KindBusClient, ID: client.ID, Action: wire.Create}, json.RawMessage(nil)
		if former != nil {
			change.Action, change.Differences, shown = wire.Update, spec.TypedDifferences(before.Masked(), after.Masked()), toJSON(before.Masked())
			var err error
			if change.Discards, err = b.discards(ctx, client); err != nil {
				return err
			}
		}
		if before.PasswordHash != "" && after.PasswordHash != "" && before.PasswordHash != after.PasswordHash {
			change.Differences = append(change.Differences, spec.Difference{Path: "password", Before: toJSON(setting.Mask), After: toJSON(setting.Mask)})
		}
		b.e.record(change, shown, toJSON(after.Masked()))
		b.e.later(func(ctx context.Context) error { return writeClient(ctx, b.e.q, client) })
	}
	return b.planCallbacks(ctx, client, *was)
}

func (b *BusEdit) checkClient(ctx context.Context, client, former *bus.Client) error {
	problems := client.Check()
	if client.Password != "" {
		problems.Add("password", "is masked, but no password is stored; write the password itself")
	}
	used := map[string][]string{"exposes": client.Exposes}
	for _, right := range bus.AllRights {
		used["rights."+right] = *client.Rights.Of(right)
	}
	for _, s := range client.Subscriptions {
		used["subscriptions"] = append(used["subscriptions"], s.Topic)
	}
	for path, topics := range used {
		if err := b.readTopics(ctx, topics...); err != nil {
			return err
		}
		for i, topic := range topics {
			if b.topics[topic] == nil {
				problems.Add(fmt.Sprintf("%s[%d]", path, i), "the topic %q is not declared", setting.Shorten(topic))
			}
		}
	}
	for i, s := range client.Subscriptions {
		topic := b.topics[s.Topic]
		if topic != nil && !topic.Public && !s.Suspended && !slices.Contains(client.Rights.Subscribe, s.Topic) && former.Subscription(s.Topic) == nil {
			problems.Add(fmt.Sprintf("subscriptions[%d]", i), "the topic %q is private; add it to rights.subscribe", s.Topic)
		}
	}
	slices.SortStableFunc(problems, func(a, b setting.Problem) int { return cmp.Compare(a.Path, b.Path) })
	return problems.Err()
}

func writeClient(ctx context.Context, q *db.Queries, client bus.Client) error {
	err := q.PutBusClient(ctx, db.PutBusClientParams{
		ID: client.ID, Name: client.Name, Description: client.Description, Address: client.Address,
		PasswordHash: client.PasswordHash, Admin: client.Admin,
	})
	if err != nil {
		return err
	}
	if err := q.ClearBusClientRouting(ctx, client.ID); err != nil {
		return err
	}
	routing := db.AddBusClientRoutingParams{ClientID: client.ID, Exposed: client.Exposes}
	for _, right := range bus.AllRights {
		for _, topic := range *client.Rights.Of(right) {
			routing.Topics, routing.Actions = append(routing.Topics, topic), append(routing.Actions, right)
		}
	}
	if err := q.AddBusClientRouting(ctx, routing); err != nil {
		return err
	}
	kept := []string{}
	for _, s := range client.Subscriptions {
		kept = append(kept, s.Topic)
		err := q.PutBusSubscription(ctx, db.PutBusSubscriptionParams{
			ClientID: client.ID, Topic: s.Topic, MaxMessages: cmp.Or(s.MaxMessages, bus.DefaultMaxMessages),
			ExpiresAt: s.Expiry(), Callback: string(s.Callback), Configuration: s.Configuration,
		})
		if err != nil {
			return err
		}
	}
	return q.DropBusSubscriptions(ctx, db.DropBusSubscriptionsParams{ClientID: client.ID, Kept: kept})
}
