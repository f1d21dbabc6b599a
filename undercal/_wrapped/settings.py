"""What each setting of the tree libraries means on a sample.

Every setting is of one of five kinds, by the libraries' documentation and source. A
test names any setting of an installed version that is missing here.

Penalties and limits in units of the loss or its curvature, such as `reg_lambda` and
`min_child_weight`, are the same on a sample. Nearly all of both comes from the events,
and a sample keeps them all.
"""

from typing import NamedTuple


class Settings(NamedTuple):
    """A library's settings by kind, each as names with spaces between them."""

    scaled: str = ""  # they count rows, and so are scaled down with the sample
    # Their defaults follow the number of rows or rounds, so they are set to what a fit
    # on all rows would choose.
    pinned: str = ""
    # No value of them does on a sample what the user's does on all rows. They are
    # off by default, and a model with one of them is trained on all rows.
    need_all_rows: str = ""
    rebalancing: str = ""  # they move the class balance; see the module of that name
    independent: str = ""  # they mean the same on any number of rows


# These are the main names. `cat_smooth` also counts rows, but is added to weights too;
# see `Adapter.in_sample_units`.
LIGHTGBM = Settings(
    scaled="min_data_in_leaf min_data_per_group min_data_in_bin path_smooth cat_smooth",
    # Each is a cost for every row of a leaf, and is compared with a gain in the loss.
    need_all_rows="cegb_penalty_split cegb_penalty_feature_lazy",
    rebalancing="""class_weight is_unbalance scale_pos_weight pos_bagging_fraction
        neg_bagging_fraction""",
    independent="""alpha auc_mu_weights bagging_by_query bagging_fraction bagging_freq
        bagging_seed bin_construct_sample_cnt boost_from_average boosting cat_l2
        categorical_feature cegb_penalty_feature_coupled cegb_tradeoff config
        convert_model convert_model_language data data_random_seed data_sample_strategy
        deterministic device_type drop_rate drop_seed early_stopping_min_delta
        early_stopping_round enable_bundle eval_at extra_seed extra_trees fair_c
        feature_contri feature_fraction feature_fraction_bynode feature_fraction_seed
        feature_pre_filter first_metric_only force_col_wise force_row_wise
        forcedbins_filename forcedsplits_filename gpu_device_id gpu_device_id_list
        gpu_platform_id gpu_use_dp group_column header histogram_pool_size ignore_column
        importance_type input_model interaction_constraints is_enable_sparse
        is_provide_training_metric label_column label_gain lambda_l1 lambda_l2
        lambdarank_norm lambdarank_position_bias_regularization
        lambdarank_truncation_level learning_rate linear_lambda linear_tree
        local_listen_port machine_list_filename machines max_bin max_bin_by_feature
        max_cat_threshold max_cat_to_onehot max_delta_step max_depth max_drop metric
        metric_freq min_gain_to_split min_sum_hessian_in_leaf monotone_constraints
        monotone_constraints_method monotone_penalty multi_error_top_k num_class num_gpu
        num_grad_quant_bins num_iteration_predict num_iterations num_leaves num_machines
        num_threads objective objective_seed other_rate output_model output_result
        parser_config_file poisson_max_delta_step pre_partition precise_float_parser
        pred_early_stop pred_early_stop_freq pred_early_stop_margin predict_contrib
        predict_disable_shape_check predict_leaf_index predict_raw_score
        quant_train_renew_leaf refit_decay_rate reg_sqrt save_binary
        saved_feature_importance_type seed sigmoid skip_drop snapshot_freq
        start_iteration_predict stochastic_rounding task time_out top_k top_rate
        tree_learner tweedie_variance_power two_round uniform_drop use_missing
        use_quantized_grad valid verbosity weight_column xgboost_dart_mode
        zero_as_missing""",
)

# The linear booster multiplies its penalties by the rows, so with them it needs all.
XGBOOST = Settings(
    rebalancing="scale_pos_weight",
    independent="""alpha base_score boost_from_average booster callbacks
        colsample_bylevel colsample_bynode colsample_bytree debug_synchronize
        default_direction device disable_default_eval_metric early_stopping_rounds
        enable_categorical eta eval_metric fail_on_invalid_gpu_id feature_selector
        feature_types feature_weights gamma grow_policy importance_type
        interaction_constraints lambda learning_rate max_bin max_cached_hist_node
        max_cat_threshold max_cat_to_onehot max_delta_step max_depth max_leaves
        max_row_perbatch min_child_weight min_split_loss missing monotone_constraints
        multi_strategy n_estimators n_jobs normalize_type nthread num_class
        num_parallel_tree objective one_drop opt_dense_col process_type random_state
        rate_drop refresh_leaf reg_alpha reg_lambda sample_type sampling_method seed
        seed_per_iteration skip_drop sparse_threshold subsample tolerance top_k
        tree_method updater validate_parameters verbosity""",
)

CATBOOST = Settings(
    scaled="min_data_in_leaf min_child_samples",
    pinned="learning_rate eta leaf_estimation_iterations max_ctr_complexity",
    # The first sets its noise by the number of rows. The others are subtracted from a
    # split's score, which is larger where events are less rare.
    need_all_rows="""posterior_sampling first_feature_use_penalties
        per_object_feature_penalties""",
    rebalancing="auto_class_weights class_weights scale_pos_weight",
    independent="""allow_const_label allow_writing_files approx_on_full_history
        bagging_temperature best_model_min_trees boost_from_average boosting_type
        bootstrap_type border_count callback cat_features class_names classes_count
        colsample_bylevel combinations_ctr counter_calc_method ctr_description
        ctr_history_unit ctr_leaf_count_limit ctr_target_border_count custom_loss
        custom_metric data_partition depth dev_efb_max_buckets
        dev_score_calc_obj_block_size device_config devices dictionaries
        diffusion_temperature early_stopping_rounds embedding_features eval_fraction
        eval_metric feature_border_type feature_calcers feature_weights
        final_ctr_computation_mode fixed_binary_splits fold_len_multiplier
        fold_permutation_block gpu_cat_features_storage gpu_ram_part grow_policy
        has_time ignored_features input_borders iterations l2_leaf_reg langevin
        leaf_estimation_backtracking leaf_estimation_method logging_level loss_function
        max_bin max_depth max_leaves metadata metric_period model_shrink_mode
        model_shrink_rate model_size_reg monotone_constraints mvs_reg n_estimators name
        nan_mode num_boost_round num_leaves num_trees objective od_pval od_type od_wait
        one_hot_max_size output_borders penalties_coefficient per_feature_ctr
        per_float_feature_quantization pinned_memory_size random_score_type random_seed
        random_state random_strength reg_lambda rsm sampling_frequency sampling_unit
        save_snapshot score_function silent simple_ctr snapshot_file snapshot_interval
        sparse_features_conflict_fraction store_all_simple_ctr subsample target_border
        task_type text_features text_processing thread_count tokenizers train_dir
        use_best_model used_ram_limit verbose""",
)

# Trees, forests and both boosters. A float in a scaled setting is a share of the rows,
# and stays as it is.
SCIKIT_LEARN = Settings(
    scaled="min_samples_leaf min_samples_split max_samples validation_fraction",
    pinned="early_stopping",
    # The first two are in units of impurity, which is tiny where events are rare.
    need_all_rows="ccp_alpha min_impurity_decrease min_weight_fraction_leaf",
    rebalancing="class_weight",
    independent="""bootstrap categorical_features criterion init interaction_cst
        l2_regularization learning_rate loss max_bins max_depth max_features max_iter
        max_leaf_nodes monotonic_cst n_estimators n_iter_no_change n_jobs oob_score
        random_state scoring splitter subsample tol verbose warm_start""",
)
