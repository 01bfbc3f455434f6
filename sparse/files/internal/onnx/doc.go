// Package onnx finds a chain of layers in an ONNX model (onnx.ai/onnx/operators).
//
// [Decode] reads the few fields of onnx.proto that matter here. [Model.Chain] then
// runs the graph on symbols instead of numbers. A name stands for a constant, which
// is read only when it is needed, or for a flow: the input rows after some steps.
// What an exporter spreads over several nodes, such as GELU, is gathered into a
// formula, and is known by that. A node that fits no layer is an error.
package onnx
