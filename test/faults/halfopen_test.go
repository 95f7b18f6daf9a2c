//go:build extended

package faults

import (
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// listener keeps track of a proxy's open connections.
type listener struct {
	net.Listener
	mu   sync.Mutex
	open map[*connection]bool
}

func (l *listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: conn, listener: l}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[c] = true
	return c, nil
}

func (l *listener) connections() []*connection {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.open))
}

// connection loses all bytes in both directions once it is dead, and stays open until the client gives up.
type connection struct {
	net.Conn
	listener     *listener
	dead, closed atomic.Bool
}

func (c *connection) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if err != nil || !c.dead.Load() {
			return n, err
		}
	}
}

func (c *connection) Write(p []byte) (int, error) {
	if c.dead.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *connection) Close() error {
	c.closed.Store(true)
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	delete(c.listener.open, c)
	return c.Conn.Close()
}

// noticeWithin is how soon flyball must give up a half-open connection.
const noticeWithin = 15 * time.Second

// halfOpenConnections silences every connection that flyball has, to the hub and to the members. New ones work.
func halfOpenConnections(rd *round) {
	proxies := slices.Clone(rd.memberProxies)
	for _, p := range rd.replicas[0] {
		proxies = append(proxies, p.proxy)
	}
	var dead []*connection
	for _, p := range proxies {
		dead = append(dead, p.listener.connections()...)
	}
	for _, c := range dead {
		c.dead.Store(true)
	}
	died := time.Now()
	rd.strike()
	for slices.ContainsFunc(dead, func(c *connection) bool { return !c.closed.Load() }) {
		if time.Since(died) > noticeWithin {
			rd.t.Errorf("flyball has kept a half-open connection for %v", noticeWithin)
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
	rd.t.Logf("flyball gave up all %d connections within %v", len(dead), since(died))
}
