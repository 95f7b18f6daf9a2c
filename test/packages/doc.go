// Package packages tests what is shipped: the chart, the dashboard and alerts, the archives and the image's files.
package packages

//go:generate go test -run TestChartRoles|TestChartSchema -update
