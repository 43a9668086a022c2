package rest

import (
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
)

func TestAConnectionLostMidRequestIsTransient(t *testing.T) {
	assert.True(t, isTransient(fmt.Errorf("beginning: %w", pgconn.ErrConnClosed)))
	assert.False(t, isTransient(errors.New("cannot scan NULL")))
}
