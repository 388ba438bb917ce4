// Stands in for the release's header of this name: a plan travels as a tensor of integers.
#pragma once
#include "pytorch_extension_utils.h"

#define vec_to_tensor stand_in::pack
#define tensor_to_vec stand_in::unpack<stand_in::Integers>
