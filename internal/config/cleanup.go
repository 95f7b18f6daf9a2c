package config

// CleanupSettings tune the cleanup controllers.
type CleanupSettings struct{}
