package main

import (
	"encoding/json"

	"github.com/millrace-hpc/millrace/sparse/files"
)

// A method is a way in which bench/peers/models.py runs a network.
type method string

const (
	csrInputs    method = "csr-inputs"
	embeddingBag method = "embedding-bag"
	denseInputs  method = "dense"
	csrWeights   method = "csr-weights"
	onSciPy      method = "scipy"
)

// A modelCase is an argument of bench/peers/millrace or of bench/peers/models.py, which describe its fields.
type modelCase struct {
	Network string `json:"network"`
	Inputs  string `json:"inputs"`
	Runs    int    `json:"runs"`
	Top     int    `json:"top,omitempty"`

	Method method `json:"method,omitempty"` // for Python alone

	Activation     files.Activation `json:"activation,omitempty"` // for Millrace alone
	CategoriesOnly bool             `json:"categoriesOnly,omitempty"`
}

func (c modelCase) by(m method) modelCase { c.Method = m; return c }

func (c modelCase) String() string {
	text, _ := json.Marshal(c) // which can't fail on strings and integers
	return string(text)
}

// library returns Millrace's library as a contender that runs some cases in one process.
func (s *session) library(cases ...modelCase) *contender {
	return s.peerOfCases("Millrace", "millrace", len(cases), arguments(cases))
}

// python is like library, for PyTorch and SciPy. Importing them takes longer than most cases do.
func (s *session) python(cases ...modelCase) *contender {
	return s.peerOfCases("Python with PyTorch and SciPy", "models", len(cases), arguments(cases))
}

func arguments(cases []modelCase) (args []string) {
	for _, c := range cases {
		args = append(args, c.String())
	}
	return args
}
