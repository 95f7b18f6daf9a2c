package v1alpha1

import "embed"

// CRDs holds the CustomResourceDefinitions of the types, one to a file, under crds/.
//
//go:embed crds/*.yaml
var CRDs embed.FS
