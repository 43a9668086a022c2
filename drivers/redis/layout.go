package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

const slotCount = 16384

// layout says which master holds which keys. Without a cluster, one holds all.
type layout []slotRange

type slotRange struct {
	first, last int
	// master is host:port.
	master string
	// replicated means that the master has a replica that is up.
	replicated bool
}

// layoutQuery asks one sentinel or node for the layout.
type layoutQuery func(context.Context, *redis.Client) (layout, error)

func oneMaster(address string, replicated bool) layout {
	return layout{{last: slotCount - 1, master: address, replicated: replicated}}
}

func (l layout) masterOf(key string) (string, error) {
	slot := slotOf(key)
	found := slices.IndexFunc(l, func(r slotRange) bool { return r.first <= slot && slot <= r.last })
	if found < 0 {
		return "", fmt.Errorf("no node of the cluster serves its slot, %d", slot)
	}
	return l[found].master, nil
}

// slotOf is the CRC-16 (XMODEM) of the key or of its {tag}, as the cluster
// specification defines it. The client library keeps its own to itself.
func slotOf(key string) int {
	if _, rest, opens := strings.Cut(key, "{"); opens {
		if tag, _, closes := strings.Cut(rest, "}"); closes && tag != "" {
			key = tag
		}
	}
	var sum uint16
	for i := range len(key) {
		sum ^= uint16(key[i]) << 8
		for range 8 {
			sum = sum<<1 ^ sum>>15*0x1021
		}
	}
	return int(sum % slotCount)
}

// clusterLayout asks a node of a cluster, which lists only replicas that are up.
func clusterLayout(ctx context.Context, client *redis.Client) (layout, error) {
	ranges, err := client.Do(ctx, "cluster", "slots").Slice()
	found := make(layout, len(ranges))
	for i, slots := range ranges {
		master := item(slots, 2)
		host := text(item(master, 0))
		if host == "" {
			// A node that announces no host is on the one that was asked.
			host, _, _ = net.SplitHostPort(client.Options().Addr)
		}
		found[i] = slotRange{
			first: int(number(item(slots, 0))), last: int(number(item(slots, 1))),
			master: net.JoinHostPort(host, strconv.FormatInt(number(item(master, 1)), 10)), replicated: item(slots, 3) != nil,
		}
	}
	return found, err
}

// layout asks a sentinel.
func (s *Sentinel) layout(ctx context.Context, client *redis.Client) (layout, error) {
	address, err := client.Do(ctx, "sentinel", "get-master-addr-by-name", s.MasterName).Result()
	if errors.Is(err, redis.Nil) {
		return nil, fmt.Errorf("the sentinel watches no master named %q", s.MasterName)
	} else if err != nil {
		return nil, err
	}
	replicas, err := client.Do(ctx, "sentinel", "replicas", s.MasterName).Slice()
	if err != nil && !redis.IsPermissionError(err) {
		return nil, err
	}
	replicated := slices.ContainsFunc(replicas, func(reply any) bool {
		replica := pairs(reply)
		return replica["flags"] == "slave" && replica["master-link-status"] == "ok"
	})
	return oneMaster(net.JoinHostPort(text(item(address, 0)), text(item(address, 1))), replicated), nil
}
