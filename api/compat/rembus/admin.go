package rembus

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"time"

	"subfleet/api/busapi"
	"subfleet/api/catalog"
	"subfleet/bus"
	"subfleet/db"
	"subfleet/internal/setting"
)

func (b *broker) administer(ctx context.Context, r *busapi.Request) error {
	if err := requireAdmin(r); err != nil {
		return err
	}
	command := r.Param("command")
	// stored runs in the transaction, and local on this node once that has committed.
	stored := func(context.Context, *catalog.BusEdit) error { return nil }
	local := func() {}
	switch command {
	case "broker_config":
		return b.showConfig(ctx, r)
	case "enable_debug":
		local = func() { b.options.LogLevel.Set(slog.LevelDebug) }
	case "disable_debug":
		local = func() { b.options.LogLevel.Set(max(b.usualLevel, slog.LevelInfo)) }
	case "shutdown":
		local = b.options.Shutdown
	case "save_config":
		stored = saveConfig
	case "load_config":
		stored = loadConfig
	default:
		return refuse("unknown admin command %q", setting.Shorten(command))
	}
	err := b.Catalog.EditBus(ctx, r.Actor, func(e *catalog.BusEdit) error {
		e.Audit(command, "bus")
		return stored(ctx, e)
	})
	if err == nil {
		local()
		b.options.Log.Debug("carried out a Rembus command", "command", command, "actor", r.Actor)
	}
	return err
}

func (b *broker) showConfig(ctx context.Context, r *busapi.Request) error {
	clients, err := b.Catalog.BusClients(ctx)
	if err != nil {
		return err
	}
	subscribers, exposers := map[string][]string{}, map[string][]string{}
	for _, client := range clients {
		for _, s := range client.Subscriptions {
			if !s.Suspended && !hasExpired(s) {
				subscribers[s.Topic] = append(subscribers[s.Topic], client.ID)
			}
		}
		for _, topic := range client.Exposes {
			exposers[topic] = append(exposers[topic], client.ID)
		}
	}
	return busapi.Answer(r.Writer, http.StatusOK, map[string]map[string][]string{"subscribers": subscribers, "exposers": exposers})
}

func hasExpired(s bus.Subscription) bool { return s.Expiry() != nil && s.Expiry().Before(time.Now()) }

// snapshot is the routing tables. Its clients have no addresses or passwords.
type snapshot struct {
	Public  map[string]bool       `json:"public"`
	Clients map[string]bus.Client `json:"clients"`
}

func routingOf(c bus.Client) bus.Client {
	return bus.Client{Rights: c.Rights, Subscriptions: c.Subscriptions, Exposes: c.Exposes}.Normal()
}

func saveConfig(ctx context.Context, e *catalog.BusEdit) error {
	saved := snapshot{Public: map[string]bool{}, Clients: map[string]bus.Client{}}
	topics, err := e.Topics(ctx)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		saved.Public[topic.ID] = topic.Public
	}
	clients, err := e.Clients(ctx)
	if err != nil {
		return err
	}
	for _, c := range clients {
		saved.Clients[c.ID] = routingOf(c)
	}
	routing, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	return e.Queries().SaveBusSnapshot(ctx, routing)
}

func loadConfig(ctx context.Context, e *catalog.BusEdit) error {
	stored, err := e.Queries().GetBusSnapshot(ctx)
	if err != nil || len(stored) == 0 {
		// With nothing saved, the tables are all there is.
		return err
	}
	var saved snapshot
	if err := json.Unmarshal(stored[0], &saved); err != nil {
		return err
	}
	if _, err := e.Topics(ctx); err != nil {
		return err
	}
	for _, topic := range slices.Sorted(maps.Keys(saved.Public)) {
		if err := setPublic(ctx, e, topic, saved.Public[topic]); err != nil {
			return err
		}
	}
	clients, err := e.Clients(ctx)
	if err != nil {
		return err
	}
	// A client that was deleted stays so: it would come back with its rights, and no password.
	for _, client := range clients {
		if reflect.DeepEqual(routingOf(client), routingOf(saved.Clients[client.ID])) {
			continue
		}
		queues, err := e.Queries().ListBusQueuesOfClient(ctx, client.ID)
		if err != nil {
			return err
		}
		err = e.ChangeClient(ctx, client.ID, false, func(c *bus.Client) error {
			restore(c, saved.Clients[client.ID].Normal(), queues)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// restore lets a later subscription expire if copies wait in it, so that none is lost.
func restore(c *bus.Client, saved bus.Client, queues []db.BusSubscription) {
	for _, queue := range queues {
		if queue.Depth > 0 && saved.Subscription(queue.Topic) == nil {
			later := *c.Subscription(queue.Topic)
			if !hasExpired(later) {
				later.SetExpiry(new(time.Now()))
			}
			saved.Subscriptions = append(saved.Subscriptions, later)
		}
	}
	for i, s := range saved.Subscriptions {
		if c.Address == "" && s.Callback != bus.AsRembus {
			saved.Subscriptions[i].Callback, saved.Subscriptions[i].Configuration = "", ""
		}
	}
	c.Rights, c.Subscriptions, c.Exposes = saved.Rights, saved.Subscriptions, saved.Exposes
}
