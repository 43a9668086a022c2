package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"subfleet/drivers"
)

// group is a subscriber's consumer group and topics, seen from outside.
type group struct {
	name     string
	settings *subscribeTopic
	sub      drivers.Subscription
	wants    func(topic string) bool
	cluster  cluster
	client   *kgo.Client
	admin    *kadm.Client
}

// openGroup connects. The caller closes the group's client.
func (c *config) openGroup(ctx context.Context, sub drivers.Subscription, options ...kgo.Opt) (*group, error) {
	wants, err := c.Topic.matcher()
	if err != nil {
		return nil, drivers.Fatalf(codePattern, "subscribeTopic.topicPattern: %w", err)
	}
	reached, client, err := c.Connection.connect(ctx, sub.Env, options...)
	if err != nil {
		return nil, err
	}
	return &group{
		name: c.Topic.groupName(sub), settings: &c.Topic, sub: sub, wants: wants,
		cluster: reached, client: client, admin: kadm.NewClient(client),
	}, nil
}

// through returns the same group, reached by another client.
func (g group) through(client *kgo.Client) *group {
	g.client, g.admin = client, kadm.NewClient(client)
	return &g
}

// failure gives an error of the broker its AMBSS code.
func failure(err error, doing string, args ...any) error {
	code := codeConnection
	for _, aboutTopics := range []error{
		kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.TopicAuthorizationFailed,
		kerr.GroupAuthorizationFailed, kerr.InconsistentGroupProtocol, kerr.InvalidSessionTimeout, kgo.ErrMaxDecompress,
	} {
		if errors.Is(err, aboutTopics) {
			code = drivers.CodeInvalidTopic
		}
	}
	return drivers.Errorf(code, "%s: %w", fmt.Sprintf(doing, args...), err)
}

// topics returns the subscribed topics. Those that are named must all exist.
func (g *group) topics(ctx context.Context) (kadm.TopicDetails, error) {
	topics, err := g.admin.ListTopics(ctx, g.settings.Topics...)
	if err != nil {
		return nil, failure(err, "looking up the topics")
	}
	for name, topic := range topics {
		switch {
		case !g.wants(name):
			delete(topics, name)
		case errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
			return nil, drivers.Errorf(drivers.CodeInvalidTopic, "topic %s does not exist; create it, or correct subscribeTopic.topics", name)
		case topic.Err != nil:
			return nil, failure(topic.Err, "looking up topic %s", name)
		}
	}
	return topics, nil
}

// offsetsAt finds a portable position in each partition of the topics.
func (g *group) offsetsAt(ctx context.Context, position drivers.Position, topics []string) (kadm.Offsets, error) {
	if len(topics) == 0 {
		return kadm.Offsets{}, nil // kadm would list every topic
	}
	var listed kadm.ListedOffsets
	var err error
	switch at, isTime := position.Time(); {
	case isTime:
		// Negative times are the protocol's names for the ends of the log.
		listed, err = g.admin.ListOffsetsAfterMilli(ctx, max(at.UnixMilli(), 0), topics...)
	case position == drivers.Earliest:
		listed, err = g.admin.ListStartOffsets(ctx, topics...)
	case g.settings.readCommitted():
		listed, err = g.admin.ListCommittedOffsets(ctx, topics...)
	default:
		listed, err = g.admin.ListEndOffsets(ctx, topics...)
	}
	if err != nil {
		return nil, failure(err, "finding the offsets at %s", position)
	}
	offsets := kadm.Offsets{}
	for _, partitions := range listed {
		for _, found := range partitions {
			if found.Err != nil {
				return nil, failure(found.Err, "finding the offset at %s in %s/%d", position, found.Topic, found.Partition)
			}
			offsets.AddOffset(found.Topic, found.Partition, found.Offset, -1)
		}
	}
	return offsets, nil
}

// inspect returns the group and its offsets in the subscribed topics. It fails if
// another fleet is reading as this subscriber.
func (g *group) inspect(ctx context.Context) (kadm.DescribedGroup, kadm.Offsets, error) {
	described, err := g.describe(ctx)
	if err != nil {
		return described, nil, err
	}
	fetched, err := g.admin.FetchOffsets(ctx, g.name)
	if err == nil {
		err = fetched.Error()
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return described, nil, failure(err, "reading the offsets of group %s", g.name)
	}
	offsets := fetched.Offsets()
	err = g.refuseOtherFleet(described, offsets)
	offsets.KeepFunc(func(offset kadm.Offset) bool { return offset.At >= 0 && g.wants(offset.Topic) })
	return described, offsets, err
}

// describe returns no members for a group that does not exist.
func (g *group) describe(ctx context.Context) (kadm.DescribedGroup, error) {
	// The client does not wait for a coordinator here, and the first group of a
	// cluster has none until its offsets topic is made.
	groups, err := backoff.Retry(ctx, func() (kadm.DescribedGroups, error) {
		groups, err := g.admin.DescribeGroups(ctx, g.name)
		if err = cmp.Or(err, groups.Error()); err != nil && !kerr.IsRetriable(err) {
			return nil, backoff.Permanent(err)
		}
		return groups, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(200*time.Millisecond)), backoff.WithMaxElapsedTime(requestTimeout))
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return kadm.DescribedGroup{}, failure(backoff.AsRetryError(err).LastErr, "describing group %s", g.name)
	}
	return groups[g.name], nil
}

// replicaOf says which of this subscriber's replicas a member is, if any.
func (g *group) replicaOf(member kadm.DescribedGroupMember) (replica int, ours bool) {
	if member.InstanceID == nil {
		return 0, false
	}
	return g.sub.ReplicaOf(*member.InstanceID)
}

// replicasFrom returns the instance ids of our members, from a replica upwards.
func (g *group) replicasFrom(first int, described kadm.DescribedGroup) (instances []string) {
	for _, member := range described.Members {
		if replica, ours := g.replicaOf(member); ours && replica >= first {
			instances = append(instances, *member.InstanceID)
		}
	}
	return instances
}

// evict removes static members, which never leave by themselves.
func (g *group) evict(ctx context.Context, instances []string) error {
	if len(instances) == 0 {
		return nil
	}
	left, err := g.admin.LeaveGroup(ctx, kadm.LeaveGroup(g.name).InstanceIDs(instances...).Reason("no worker runs this replica"))
	for _, member := range left {
		if err == nil && !errors.Is(member.Err, kerr.UnknownMemberID) {
			err = member.Err
		}
	}
	if err != nil {
		return failure(err, "removing %s from group %s", strings.Join(instances, ", "), g.name)
	}
	return nil
}

// errHasMembers is a refusal to change a group that somebody consumes in.
var errHasMembers = errors.New("other consumers are in the group; stop them first")

// store commits offsets from outside, which only an empty group allows.
func (g *group) store(ctx context.Context, offsets kadm.Offsets) error {
	if len(offsets) == 0 {
		return nil
	}
	results, err := g.admin.CommitOffsets(ctx, g.name, offsets)
	if err == nil {
		err = results.Error()
	}
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.RebalanceInProgress) {
		err = errHasMembers
	}
	if err != nil {
		return failure(err, "setting the offsets of group %s", g.name)
	}
	return nil
}
