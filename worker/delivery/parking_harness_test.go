package delivery

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"

	"subfleet/message"
)

// parkedTable is the world's parking store. It shares the world's lock and ledger.
type parkedTable struct {
	*world
	// fault decides what becomes of each call. It may sleep.
	fault func() storeFault

	lanes       []*storedLane
	lastToken   int64
	writes      int
	everParked  int
	severalKeys bool
	// late waits for the writes that land after their caller has gone.
	late sync.WaitGroup
}

type storeFault int

const (
	noFault storeFault = iota
	refused
	replyLost
	landsLate
)

var errDatabase = errors.New("the database is out of reach")

type storedLane struct {
	LaneID
	name, rule          string
	lastWrite, requests int64
	totals              tally
	keys                map[uint64][]Parked
}

func (w *world) withParking() *world {
	w.parked = &parkedTable{world: w, fault: func() storeFault {
		time.Sleep(time.Millisecond)
		return noFault
	}}
	return w
}

// parkedStore is one replica's view of the table.
type parkedStore struct {
	*parkedTable
	rule string
}

func (s parkedStore) Open(ctx context.Context, names []string, rekey func(context.Context, *Parked) error) (opened []OpenedLane, err error) {
	if s.fault() == refused {
		return nil, errDatabase
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		i := slices.IndexFunc(s.lanes, func(l *storedLane) bool { return l.name == name })
		if i < 0 {
			i = len(s.lanes)
			s.lanes = append(s.lanes, &storedLane{LaneID: LaneID{ID: int64(i)}, name: name, keys: map[uint64][]Parked{}})
		}
		l := s.lanes[i]
		s.lastToken++
		l.Token, l.lastWrite = s.lastToken, 0
		if l.rule != s.rule {
			rows := l.rows()
			l.rule, l.keys = s.rule, map[uint64][]Parked{}
			for _, row := range rows {
				assert.NoError(s.t, rekey(ctx, &row))
				l.keys[row.KeyHash] = append(l.keys[row.KeyHash], row)
			}
		}
		opened = append(opened, OpenedLane{LaneID: l.LaneID, Name: name, Bytes: l.totals.bytes, Requests: l.requests, Keys: l.summary(), SeveralKeys: s.severalKeys})
	}
	return opened, nil
}

func (l *storedLane) rows() []Parked {
	rows := slices.Concat(slices.Collect(maps.Values(l.keys))...)
	slices.SortFunc(rows, func(a, b Parked) int { return cmp.Compare(a.Place, b.Place) })
	return rows
}

func (l *storedLane) summary() (keys []StoredKey) {
	for hash, rows := range l.keys {
		keys = append(keys, StoredKey{
			Hash: hash, Messages: len(rows), LastPlace: rows[len(rows)-1].Place, Blocking: rows[0].Blocking, RetryAt: rows[0].RetryAt,
			Received: rows[0].Received, Skips: slices.ContainsFunc(rows, func(row Parked) bool { return row.Skip }),
		})
	}
	return keys
}

func (s *parkedTable) Keys(_ context.Context, lane LaneID) ([]StoredKey, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lanes[lane.ID].summary(), nil
}

func (s *parkedTable) NoteSeveralKeys(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.severalKeys = true
	return nil
}

func (s *parkedTable) Write(_ context.Context, write *ParkingWrite) ([]LaneID, error) {
	switch s.fault() {
	case noFault:
		return s.apply(write), nil
	case replyLost:
		s.apply(write)
	case landsLate:
		s.late.Go(func() {
			time.Sleep(300 * time.Millisecond)
			s.apply(write)
		})
	}
	return nil, errDatabase
}

func (s *parkedTable) apply(write *ParkingWrite) (owned []LaneID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes++
	fresh := map[int64]*storedLane{}
	for _, change := range write.Lanes {
		if l := s.lanes[change.ID]; l.Token == change.Token {
			if owned = append(owned, l.LaneID); l.lastWrite < write.Number {
				fresh[l.ID], l.lastWrite = l, write.Number
				l.totals.add(change.Messages, change.Bytes)
			}
		}
	}
	named := map[Address]bool{}
	find := func(l *storedLane, at Address) (int, bool) {
		assert.False(s.t, named[at], "a write names one message twice")
		named[at] = true
		return slices.BinarySearchFunc(l.keys[at.KeyHash], at.Place, func(row Parked, place int64) int { return cmp.Compare(row.Place, place) })
	}
	for _, row := range write.Put {
		l := fresh[row.Lane]
		if l == nil {
			continue
		}
		row.Message.Receipt = message.Receipt{}
		if i, found := find(l, row.Address); found {
			if row.Skip = l.keys[row.KeyHash][i].Skip; row.Skip {
				row.RetryAt = time.Time{}
			}
			l.keys[row.KeyHash][i] = row
			continue
		}
		l.keys[row.KeyHash] = append(l.keys[row.KeyHash], row)
		s.log[row.Message.Position.Offset].parked++
		s.everParked++
	}
	for _, at := range write.Remove {
		if l := fresh[at.Lane]; l != nil {
			i, found := find(l, at)
			if assert.True(s.t, found, "a message was removed twice") {
				s.remove(l, at.KeyHash, i)
			}
		}
	}
	return owned
}

func (s *parkedTable) remove(l *storedLane, hash uint64, index int) {
	rows := l.keys[hash]
	r := s.log[rows[index].Message.Position.Offset]
	assert.True(s.t, r.succeeded > 0 || r.dead || r.unwanted, "parked message %s was removed unfinished", r.ID)
	r.parked--
	copy(rows[1:], rows[:index])
	if l.keys[hash] = rows[1:]; len(rows) == 1 {
		delete(l.keys, hash)
	}
}

func (s *parkedTable) Read(_ context.Context, pages []KeyPage, mostBytes int) (rows []Parked, err error) {
	if s.fault() != noFault {
		return nil, errDatabase
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, page := range pages {
		l := s.lanes[page.Lane.ID]
		for i, row := range l.keys[page.KeyHash] {
			if l.Token != page.Lane.Token || i == page.Count || mostBytes <= 0 {
				break
			}
			row.AttemptLog = slices.Clone(row.AttemptLog)
			rows, mostBytes = append(rows, row), mostBytes-row.Size
		}
	}
	return rows, nil
}

// steal opens every lane, as another owner would.
func (s *parkedTable) steal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lanes {
		s.lastToken++
		l.Token = s.lastToken
	}
}

// request changes every parked message as an operator would, and tells the engine.
func (s *parkedTable) request(r *run, change func(*Parked)) {
	requests := map[string]int64{}
	s.mu.Lock()
	for _, l := range s.lanes {
		for _, rows := range l.keys {
			for i := range rows {
				change(&rows[i])
			}
		}
		l.requests++
		requests[l.name] = l.requests
	}
	s.mu.Unlock()
	r.Tend(requests)
}

func (s *parkedTable) parkedSoFar() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.everParked
}
