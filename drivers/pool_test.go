package drivers_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/drivers"
	"subfleet/internal/setting"
)

type fakeConn struct {
	broken bool
	closes int
}

func (c *fakeConn) Broken() bool { return c.broken }
func (c *fakeConn) Close()       { c.closes++ }

func dialFake(context.Context) (*fakeConn, error) { return new(fakeConn), nil }

func TestPoolSharesUntilBroken(t *testing.T) {
	var pool drivers.Pool[*fakeConn]
	acquire := func() (*fakeConn, func()) {
		conn, release, err := pool.Acquire(t.Context(), drivers.PoolKey{}, dialFake)
		require.NoError(t, err)
		return conn, release
	}
	first, releaseFirst := acquire()
	second, releaseSecond := acquire()
	require.Same(t, first, second)

	first.broken = true
	fresh, _ := acquire()
	require.NotSame(t, first, fresh)
	releaseFirst()
	releaseFirst()
	assert.Zero(t, first.closes)
	releaseSecond()
	assert.Equal(t, 1, first.closes)
	again, _ := acquire()
	assert.Same(t, fresh, again)
}

func TestAbandonedDialHarmsNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool drivers.Pool[*fakeConn]
		ctx, giveUp := context.WithCancel(t.Context())
		go func() {
			_, _, err := pool.Acquire(ctx, drivers.PoolKey{}, func(ctx context.Context) (*fakeConn, error) {
				<-ctx.Done()
				return nil, ctx.Err()
			})
			assert.ErrorIs(t, err, context.Canceled)
		}()
		synctest.Wait()
		waited := make(chan error, 1)
		go func() {
			_, _, err := pool.Acquire(t.Context(), drivers.PoolKey{}, dialFake)
			waited <- err
		}()
		_, _, err := pool.Acquire(t.Context(), drivers.PoolKey{1}, dialFake)
		require.NoError(t, err)
		synctest.Wait()
		require.Empty(t, waited, "equal settings share one dial")
		giveUp()
		require.NoError(t, <-waited)
	})
}

func TestPoolKeySeesSecrets(t *testing.T) {
	keys := map[drivers.PoolKey]bool{drivers.Connection{}.PoolKey("token"): true}
	for _, c := range []drivers.Connection{
		{}, {Password: "a"}, {Password: "b"}, {Username: "a"},
		{URLs: []setting.URL{"amqp://u:a@h"}}, {URLs: []setting.URL{"amqp://u:b@h"}},
		{TLS: &setting.TLS{}}, {TLS: &setting.TLS{Key: "a"}}, {TLS: &setting.TLS{Key: "b"}}, {TLS: &setting.TLS{InsecureSkipVerify: true}},
	} {
		assert.False(t, keys[c.PoolKey()], "%+v", c)
		keys[c.PoolKey()] = true
	}
}
