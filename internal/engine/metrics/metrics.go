// Package metrics holds the registry that /metrics serves. Each metric is defined beside the code that feeds it.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Registry gathers every metric of the process.
var Registry = prometheus.NewRegistry()

// New defines metrics in Registry.
var New = promauto.With(Registry)

func init() {
	Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
}
