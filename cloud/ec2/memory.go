package ec2

import (
	"maps"
	"sync"
	"time"
)

const retention = time.Hour

// memory holds when each key was first noted. Losing it only makes the provider wait longer or leaves an orphan
// for the sweep.
type memory[Key comparable] struct {
	mutex sync.Mutex
	since map[Key]time.Time
}

// note returns how long ago the key was first noted.
func (m *memory[Key]) note(key Key) time.Duration {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if first, known := m.since[key]; known {
		return time.Since(first)
	}
	if m.since == nil {
		m.since = map[Key]time.Time{}
	}
	maps.DeleteFunc(m.since, func(_ Key, first time.Time) bool { return time.Since(first) > retention })
	m.since[key] = time.Now()
	return 0
}

func (m *memory[Key]) has(key Key) bool {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	_, known := m.since[key]
	return known
}

func (m *memory[Key]) forget(key Key) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	delete(m.since, key)
}
