from threadpoolctl import threadpool_info, threadpool_limits

from photoseal.blas import single_threaded


def fewest_threads():
    return min(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")


def test_the_limit_holds_until_the_last_caller_leaves_and_is_then_lifted():
    with threadpool_limits(2, "blas"):
        before = fewest_threads()
        with single_threaded:
            with single_threaded:
                assert fewest_threads() == 1
            assert fewest_threads() == 1
        assert fewest_threads() == before
