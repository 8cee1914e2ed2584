// A server with one GPU, and jobs of made-up custom kernels.
#pragma once

#include "test/server/fixture.h"

namespace warptune::server {

class CustomTest : public ServerFixture {
 protected:
  CustomTest() {
    machine.add_gpu("h100");
    machine.check = [this](const v1::Problem&, const v1::Candidate& candidate) {
      checked.push_back(candidate.config());
    };
  }

  /// With parameters P0, P1, ..., each from 1 to `values`.
  v1::SubmitJobRequest kernel_job(const std::string& source, int values = 6, int parameters = 1,
                                  const std::string& n = "1000") {
    v1::SubmitJobRequest request = job_of({("custom kernel=k n=" + n).c_str()});
    v1::Kernel& kernel = *request.mutable_problems(0)->mutable_custom()->mutable_definition();
    (*kernel.mutable_files())["k.cu"] = service().put_artifact(source).key();
    (*kernel.mutable_sizes())["n"] = "";
    while (kernel.parameters_size() < parameters) {
      v1::Kernel::Parameter& parameter = *kernel.add_parameters();
      parameter.set_name(fmt::format("P{}", kernel.parameters_size() - 1));
      while (parameter.values_size() < values) parameter.add_values(std::to_string(parameter.values_size() + 1));
    }
    v1::Kernel::Buffer& y = *kernel.add_buffers();
    y.set_name("y");
    y.set_dtype(v1::DATA_TYPE_F32);
    y.add_shape("n");
    y.set_access(v1::Kernel::Buffer::ACCESS_OUT);
    v1::Kernel::Call& call = *kernel.mutable_call();
    call.set_source("k.cu");
    call.set_entry("k");
    call.add_grid("1");
    call.add_block("P0");
    call.add_arguments()->set_buffer("y");
    return request;
  }

  /// As kernel_job(), with a reference for the output.
  v1::SubmitJobRequest job_with_reference(const std::string& source, int values = 6) {
    v1::SubmitJobRequest request = kernel_job(source, values);
    definition_in(request).mutable_buffers(0)->mutable_expected()->set_artifact(
        service().put_artifact(std::string(4000, '\0')).key());
    return request;
  }

  /// Its output starts as `data`, as if from a .npy file.
  v1::SubmitJobRequest job_with_data(const std::string& data) {
    v1::SubmitJobRequest request = kernel_job("source", 2);
    v1::Kernel::Buffer& y = *definition_in(request).mutable_buffers(0);
    y.set_access(v1::Kernel::Buffer::ACCESS_INOUT);
    y.mutable_data()->set_artifact(service().put_artifact(data).key());
    return request;
  }

  /// As Triton's client sends it, with one variant.
  v1::SubmitJobRequest triton_job(const std::string& cubin, const std::string& tensor) {
    v1::SubmitJobRequest request = job_with_data(tensor);
    request.mutable_problems(0)->set_text("custom kernel=t n=1000");
    v1::Kernel& kernel = definition_in(request);
    kernel.set_compiler(v1::Kernel::COMPILER_TRITON);
    kernel.set_variants_hash(cubin);
    v1::Kernel::Variant& variant = *kernel.add_variants();
    variant.set_config("B=1");
    variant.set_cubin(service().put_artifact(cubin).key());
    (*variant.mutable_forms())["source"] = service().put_artifact("def t(): pass").key();
    *variant.mutable_call() = kernel.call();
    variant.mutable_call()->set_block(0, "32");
    variant.mutable_call()->clear_source();
    kernel.clear_call();
    kernel.clear_files();
    kernel.clear_parameters();
    return request;
  }

  static v1::Kernel& definition_in(v1::SubmitJobRequest& request) {
    return *request.mutable_problems(0)->mutable_custom()->mutable_definition();
  }

  v1::Result tuned(const v1::SubmitJobRequest& request) {
    checked.clear();
    const v1::Job job = run(request);
    EXPECT_EQ(job.status().message(), "");
    return job.results().empty() ? v1::Result() : job.results(0);
  }

  v1::LookupResponse answer_for(const v1::SubmitJobRequest& job) {
    v1::LookupRequest request;
    *request.mutable_problem() = job.problems(0);
    return service().lookup(request);
  }

  std::vector<v1::Trial> trials_of(const v1::Result& result) {
    v1::ListTrialsRequest request;
    request.set_result_id(result.id());
    const v1::ListTrialsResponse listing = service().list_trials(request);
    return {listing.trials().begin(), listing.trials().end()};
  }

  std::vector<std::string> checked;
};

}  // namespace warptune::server
