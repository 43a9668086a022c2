package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"subfleet/drivers"
	"subfleet/internal/wait"
)

type consumer struct {
	// group reaches the group through the client that is its member.
	group *group
	// lookups reaches it through shared, for what the replica asks again and again.
	lookups       *group
	shared        *sharedClient
	releaseShared func()
	// surveyClient looked at the group before the join, and reads during a head start.
	surveyClient *kgo.Client
	found        survey
	sizer        *fetchSizer
	fetchBound   *fetchBound
	log          *slog.Logger
	// replicas is their present number.
	replicas atomic.Int32

	// membership ends when the member must no longer act for the replica.
	membership    context.Context
	endMembership context.CancelCauseFunc
	// reading ends with membership, or sooner: after a failed fetch, what was
	// finished can still be committed.
	reading context.Context
	fail    context.CancelCauseFunc
	// begun holds the member's callbacks back until Subscribe has set group.
	// joined is its first assignment, and positioned knows the offsets in it.
	begun, joined, positioned latch
	background                sync.WaitGroup

	// moved wakes the committer; committing lets one commit run at a time.
	moved      wait.Signal
	committing chan struct{}
	// ids and idEnds are Receive's scratch space.
	ids    []byte
	idEnds []int

	mu     sync.Mutex
	source *kgo.Client
	poll   *poll
	// idsNote is a copy of that note, and topicIDs has the topics that it was read for.
	idsNote  map[string]string
	topicIDs map[string]kadm.TopicID
	// compacted has the topics whose clean-up policy is known.
	compacted map[string]bool
	tails     map[*partition]*tail
	// owned is what is being read. numbered also has what is being drained.
	owned      map[partitionID]*partition
	numbered   map[int32]*partition
	nextNumber int32
	// waiting has the partitions with queued records, and turn the next of them.
	waiting []*partition
	turn    int
}

// latch is an event that happens once.
type latch struct {
	done chan struct{}
	open func()
}

func newLatch() latch {
	done := make(chan struct{})
	return latch{done, sync.OnceFunc(func() { close(done) })}
}

func (l latch) isOpen() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// Subscribe implements drivers.Config.
func (c *config) Subscribe(ctx context.Context, sub drivers.Subscription) (drivers.Consumer, error) {
	inflater, err := newInflater(int(c.Topic.MaxBatchBytes))
	if err != nil {
		return nil, err
	}
	con := &consumer{
		fetchBound: &fetchBound{inflater: inflater}, compacted: map[string]bool{},
		log: sub.Log, idsNote: map[string]string{}, topicIDs: map[string]kadm.TopicID{},
		begun: newLatch(), joined: newLatch(), positioned: newLatch(),
		moved: wait.NewSignal(), committing: make(chan struct{}, 1),
		owned: map[partitionID]*partition{}, numbered: map[int32]*partition{},
	}
	con.replicas.Store(int32(sub.Replicas))
	con.membership, con.endMembership = context.WithCancelCause(context.Background())
	con.reading, con.fail = context.WithCancelCause(con.membership)
	bufferBytes := func() int { return min(sub.Buffer(), inflater.limit) }
	con.sizer = &fetchSizer{bufferBytes: bufferBytes, log: sub.Log, fail: con.fail}
	outside, err := c.openGroup(ctx, sub, con.fetchOptions(&c.Topic)...)
	if err != nil {
		con.endMembership(err)
		return nil, err
	}
	if con.shared, con.releaseShared, err = outside.cluster.acquireSharedClient(ctx); err != nil {
		con.endMembership(err)
		outside.client.Close()
		return nil, err
	}
	con.group, con.lookups, con.surveyClient = outside, outside.through(con.shared.Client), outside.client
	if err := con.join(ctx, outside); err != nil {
		con.release()
		return nil, err
	}
	return con, nil
}

func (c *consumer) fetchOptions(settings *subscribeTopic) []kgo.Opt {
	isolation := kgo.ReadUncommitted()
	if settings.readCommitted() {
		isolation = kgo.ReadCommitted()
	}
	return []kgo.Opt{
		kgo.FetchIsolationLevel(isolation),
		// Transaction markers take up offsets, which commits and lag must pass.
		kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(firstFetch),
		// A partition that becomes ready waits for the fetch in flight to end.
		kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.WithDecompressor(c.fetchBound),
		kgo.BrokerMaxReadBytes(int32(settings.MaxBatchBytes) + 2*largestFetch),
		// A client asks each broker in turn, which would keep a connection to all of
		// them open. So watchTopics tells it when there is something to learn.
		kgo.MetadataMaxAge(max(settings.MetadataRefresh.Std(), 5*time.Minute)),
		kgo.WithHooks(c.sizer),
		kgo.WithContext(c.membership),
	}
}

func (c *consumer) memberOptions(g *group) []kgo.Opt {
	// A rebalance waits for each member's next heartbeat, and the client often
	// asks for one when it takes over the member that leads the group.
	heartbeat := time.Second
	if max(g.sub.Replicas, g.sub.MaxReplicas) > 1 {
		heartbeat = 250 * time.Millisecond
	}
	options := append(c.fetchOptions(g.settings),
		kgo.ConsumerGroup(g.name),
		kgo.InstanceID(g.sub.ReplicaName()),
		// The eager ones let a replica join an adopted group that knows no other.
		kgo.Balancers(kgo.CooperativeStickyBalancer(), kgo.RangeBalancer(), kgo.RoundRobinBalancer(), kgo.StickyBalancer()),
		kgo.SessionTimeout(g.settings.SessionTimeout.Std()),
		kgo.RebalanceTimeout(g.settings.RebalanceTimeout.Std()),
		kgo.HeartbeatInterval(heartbeat),
		kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(c.assigned),
		kgo.AdjustFetchOffsetsFn(c.startOffsets),
		kgo.OnPartitionsRevoked(c.revoked),
		kgo.OnPartitionsLost(c.lost),
		kgo.WithHooks(c),
	)
	if g.settings.TopicPattern != "" {
		return append(options, kgo.ConsumeRegex(), kgo.ConsumeTopics(g.settings.wholeNamePattern()))
	}
	return append(options, kgo.ConsumeTopics(g.settings.Topics...))
}

func (c *consumer) join(ctx context.Context, outside *group) (err error) {
	if c.found, err = outside.survey(ctx); err != nil {
		return err
	}
	if err := c.identify(ctx, c.found.topics); err != nil {
		return err
	}
	// If the group has members, ours stores the starts of the partitions it gets.
	if err := outside.store(ctx, c.found.starts); err != nil && !errors.Is(err, errHasMembers) {
		return err
	}
	c.sizer.setBrokers(c.found.leaders())
	member, err := outside.cluster.client(c.memberOptions(outside)...)
	if err != nil {
		return &drivers.Error{Code: codeConnection, Fatal: true, Err: err}
	}
	c.group, c.source = outside.through(member), member
	c.begun.open()
	c.background.Go(c.keepCommitting)
	c.background.Go(c.tidyGroup)
	c.background.Go(c.watchTopics)
	if len(c.found.topics) == 0 {
		outside.sub.Log.Warn("no topic matches topicPattern yet", "pattern", outside.settings.TopicPattern)
		return nil
	}
	if err := c.awaitPartitions(ctx, outside); err != nil {
		return err
	}
	return c.group.noteTopics(ctx, c.found)
}

func (c *consumer) awaitPartitions(ctx context.Context, outside *group) error {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		select {
		case <-c.positioned.done:
			return c.flush(ctx)
		case <-c.reading.Done():
			return context.Cause(c.reading)
		case <-ctx.Done():
			return failure(ctx.Err(), "waiting for group %s to rebalance", outside.name)
		case <-time.After(pause):
			if c.headStart(ctx, outside) {
				return nil
			}
		}
	}
}

func (c *consumer) await(ctx context.Context, event latch) error {
	select {
	case <-event.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-c.membership.Done():
		return context.Cause(c.membership)
	}
}

// OnGroupManageError implements kgo.HookGroupManageError. The client would join
// again by itself, and so fence whoever has taken this replica over.
func (c *consumer) OnGroupManageError(err error) {
	defer drivers.Recover(c.log, c.endMembership)
	<-c.begun.done
	c.endMembership(c.groupFailure(err, "consuming in"))
}

func (c *consumer) groupFailure(err error, doing string) error {
	if errors.Is(err, kerr.FencedInstanceID) {
		err = fmt.Errorf("%w: it joined as %s", drivers.ErrTakenOver, c.group.sub.ReplicaName())
	}
	return failure(err, "%s group %s", doing, c.group.name)
}

// Close implements drivers.Consumer.
func (c *consumer) Close(ctx context.Context, why drivers.Departure) error {
	defer c.release()
	c.fail(drivers.ErrClosed)
	if c.membership.Err() != nil {
		return nil
	}
	err := c.flush(ctx)
	if why == drivers.Leaving {
		err = cmp.Or(err, c.leave(ctx))
	}
	return err
}

// leave names the member as well as the instance, so it cannot remove a successor.
func (c *consumer) leave(ctx context.Context) error {
	if len(c.found.topics) > 0 {
		if err := c.await(ctx, c.joined); err != nil {
			return c.groupFailure(err, "leaving")
		}
	}
	member := kmsg.NewLeaveGroupRequestMember()
	member.InstanceID = new(c.group.sub.ReplicaName())
	if member.MemberID, _ = c.group.client.GroupMetadata(); member.MemberID == "" {
		return nil
	}
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group, request.Members = c.group.name, []kmsg.LeaveGroupRequestMember{member}
	response, err := request.RequestWith(ctx, c.group.client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return c.groupFailure(err, "leaving")
	}
	return nil
}

func (c *consumer) release() {
	c.endMembership(drivers.ErrClosed)
	if c.group.client != c.surveyClient {
		c.group.client.Close()
	}
	c.background.Wait()
	c.surveyClient.Close()
	c.releaseShared()
}
