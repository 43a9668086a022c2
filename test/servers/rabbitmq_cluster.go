package servers

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// NewRabbitMQCluster starts three nodes of RabbitMQ 4. Its streams are quorum
// queues. The nodes give up on a frozen one after about 10 s, in place of a minute,
// and the settings that subscribers get are shortened to match.
func NewRabbitMQCluster(t T) *Cluster {
	t.Helper()
	installation := condaRabbitMQ(t)
	portMapper := installation.startPortMapper(t)
	lines := []string{"net_ticktime = 8", "cluster_formation.peer_discovery_backend = classic_config"}
	client := &rabbitMQCluster{erlCall: filepath.Join(installation.erlang, "erl_call"), names: []string{"rabbit0", "rabbit1", "rabbit2"}}
	for i, name := range client.names {
		lines = append(lines, fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s@localhost", i+1, name))
	}
	var commands []Command
	var urls []string
	for _, name := range client.names {
		node, command := installation.node(t, name, portMapper, "", lines...)
		// RabbitMQ 4.2 gives up if a peer comes, goes or is slow while it is joining them.
		command.RetryOn = "BOOT FAILED"
		client.nodes, commands, urls = append(client.nodes, node.Broker), append(commands, command), append(urls, node.URL)
	}
	for i, process := range RunTogether(t, commands...) {
		client.nodes[i].Process = process
	}
	return &Cluster{Nodes: client.nodes, URLs: urls, Settings: map[string]any{"netTickTime": "8s", "heartbeat": "2s"}, Client: client}
}

type rabbitMQCluster struct {
	nodes []*Broker
	names []string
	// erlCall asks a node a question in milliseconds, where rabbitmqctl takes a second.
	erlCall string
}

func (c *rabbitMQCluster) Create(ctx context.Context, queue string) error {
	return withAMQPChannel(ctx, c.nodes[0], func(channel *amqp.Channel) error {
		_, err := channel.QueueDeclare(queue, true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": -1})
		return err
	})
}

// Probe also needs the nodes in up to have dropped the failed one. Until then
// the queue waits for consumers on that node, and keeps their messages for them.
func (c *rabbitMQCluster) Probe(ctx context.Context, queue string, up []*Broker) error {
	node := up[rand.IntN(len(up))]
	err := withAMQPChannel(ctx, node, func(channel *amqp.Channel) error {
		if err := channel.Confirm(false); err != nil {
			return err
		}
		confirmation, err := channel.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Body: []byte(ProbeBody)})
		if err == nil && !confirmation.Wait() {
			err = errors.New("the queue did not confirm a message")
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, node := range up {
		var members int
		if err := c.ask(ctx, node, "length([node() | nodes()])", "%d", &members); err != nil {
			return err
		}
		if members > len(up) {
			return fmt.Errorf("%s still counts on the failed node", node.Addr)
		}
	}
	return nil
}

// Leaders returns the leader of the queue, and that of the cluster's metadata.
func (c *rabbitMQCluster) Leaders(ctx context.Context, queue string) (leaders []*Broker, err error) {
	for _, group := range raftGroups(queue) {
		leader, err := c.leader(ctx, group)
		if err != nil {
			return nil, err
		}
		leaders = append(leaders, leader)
	}
	return slices.Compact(leaders), nil
}

func (c *rabbitMQCluster) Whole(ctx context.Context, queue string) error {
	for _, group := range raftGroups(queue) {
		leader, err := c.leader(ctx, group)
		if err != nil {
			return err
		}
		_, committed, err := c.member(ctx, leader, group)
		if err != nil {
			return err
		}
		for _, node := range c.nodes {
			role, applied, err := c.member(ctx, node, group)
			if err != nil {
				return err
			}
			if node != leader && role != "follower" || applied < committed {
				return fmt.Errorf("%s is a %s of %s at entry %d of %d", node.Addr, role, group, applied, committed)
			}
		}
	}
	return nil
}

func raftGroups(queue string) []string { return []string{"%2F_" + queue, "rabbitmq_metadata"} }

func (c *rabbitMQCluster) leader(ctx context.Context, group string) (*Broker, error) {
	failure := fmt.Errorf("no node leads %s", group)
	for _, node := range c.nodes {
		role, _, err := c.member(ctx, node, group)
		if role == "leader" {
			return node, nil
		}
		failure = errors.Join(failure, err)
	}
	return nil, failure
}

// member returns a node's role in a Raft group, and the last entry that it has applied.
func (c *rabbitMQCluster) member(ctx context.Context, node *Broker, group string) (role string, applied int64, err error) {
	question := fmt.Sprintf("#{state := Role, last_applied := Applied} = ra:key_metrics({'%s', node()}), {Role, Applied}", group)
	err = c.ask(ctx, node, question, "%s %d", &role, &applied)
	return role, applied, err
}

var erlangPunctuation = strings.NewReplacer("{", " ", "}", " ", ",", " ")

// ask evaluates an Erlang expression on a node, and scans the words of its value.
func (c *rabbitMQCluster) ask(ctx context.Context, node *Broker, expression, format string, into ...any) error {
	cmd := exec.CommandContext(ctx, c.erlCall, "-r", "-c", erlangCookie(), "-sname", c.names[slices.Index(c.nodes, node)]+"@localhost", "-e")
	cmd.Env, cmd.Stdin = append(os.Environ(), node.command.Env...), strings.NewReader(expression+".\n")
	output, err := cmd.CombinedOutput()
	if err == nil {
		_, err = fmt.Sscanf(erlangPunctuation.Replace(string(output)), " ok "+format, into...)
	}
	if err != nil {
		return fmt.Errorf("asking %s: %w: %s", node.Addr, err, output)
	}
	return nil
}

func withAMQPChannel(ctx context.Context, node *Broker, call func(*amqp.Channel) error) error {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", node.Addr)
	if err != nil {
		return err
	}
	defer socket.Close()
	// The library's calls take no context, and end when the socket closes.
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	conn, err := amqp.Open(socket, amqp.Config{Vhost: "/", SASL: []amqp.Authentication{&amqp.PlainAuth{Username: Username, Password: Password}}})
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	return call(channel)
}
